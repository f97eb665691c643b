"""A labelled source, as `fit`, `add` and `evaluate` read it."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from couq_dist.compute.backend import Device
from couq_dist.deploy.inputs import Given, Input, warn_if_foreign
from couq_dist.deploy.limits import check_class_count
from couq_dist.deploy.model import Example, Model
from couq_dist.deploy.pool import Pool
from couq_dist.deploy.space import FeatureSpace
from couq_dist.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelled:
    """Samples, and the name of each one's class."""

    pool: Pool
    names: list[str]

    def __len__(self) -> int:
        return len(self.names)

    def take(self, rows: Sequence[int]) -> "Labelled":
        return Labelled(self.pool.take(rows), [self.names[row] for row in rows])

    def examples(self) -> dict[str, list[Example]]:
        rows = defaultdict(list)
        for row, name in enumerate(self.names):
            rows[name].append(row)
        return {name: self.pool.examples(own) for name, own in rows.items()}


@dataclass(frozen=True)
class Splits:
    """`test` is the source's own test split, or else its validation split. It may be empty."""

    train: Labelled
    test: Labelled
    space: FeatureSpace


def read_labelled(source: Given, device: Device, model: Model | None = None) -> Splits:
    """The samples that have a label: for a model, in its space and under its spellings."""
    given, known = Input.of(source), model.classes if model else ()
    described = given.described.for_classes(known) if model else given.described
    opened = given.open(described, device, model.space if model else None)
    if not (names := set(filter(None, opened.features.samples.labels))):
        opened.features.samples.encode()  # raises, and says how to give labels
    check_class_count(len({*names, *known}), described.origin)

    pool, features, space = opened.read()
    if model and not names.isdisjoint(known):  # new classes ought to look novel
        warn_if_foreign(pool.vectors, space, model, pool.name)
    if unlabelled := features.labels.count(None):
        log.warning("%d samples have no label, and are left out.", unlabelled)
    is_test = [False] * len(pool.ids) if features.is_test is None else features.is_test.tolist()

    def split(wanted: bool) -> Labelled:
        rows = [row for row, name in enumerate(features.labels) if name and is_test[row] == wanted]
        chosen = pool if len(rows) == len(pool.ids) else pool.take(rows)
        return Labelled(chosen, [str(features.labels[row]) for row in rows])

    if not len(train := split(False)):
        raise UserError(f"{pool.origin}: none of its labelled images can be read.")
    return Splits(train, split(True), space)
