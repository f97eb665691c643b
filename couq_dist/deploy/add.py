"""`add`: the next version of a model, from more labelled data."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from couq_dist.compute.backend import DeviceChoice
from couq_dist.deploy.fit import report_test_split
from couq_dist.deploy.held_out import HeldOut, compare
from couq_dist.deploy.inputs import Given
from couq_dist.deploy.labelled import Labelled, read_labelled
from couq_dist.deploy.ledger import Ledger
from couq_dist.deploy.pool import EXAMPLES
from couq_dist.deploy.suspects import Suspect, find_suspects, suspects_file
from couq_dist.deploy.transaction import changing
from couq_dist.io.location import Place

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Added:
    """What `add` learnt. If `samples` is 0, `version` is the one that had learnt them already."""

    version: int
    samples: int
    new_classes: list[str]
    held_out: HeldOut | None
    suspects: list[Suspect]


def add(
    source: Given, model: Place, *, candidate: bool = False, device: DeviceChoice = "auto"
) -> Added:
    """Learn labelled samples of old or new classes, less the source's test split.

    A sample that the model has been given before is not learnt twice: another label corrects it.

    Parameters
    ----------
    source : labelled images or embeddings, as `Input` takes them.
    model : the model's folder.
    candidate : save the version without making it current.
    device : where to compute.

    Examples
    --------
    >>> couq_dist.add("rivers", "model").new_classes  # doctest: +SKIP
    ['River']
    """
    with changing(model) as transaction:
        before, labels = transaction.load(device)
        splits = read_labelled(source, before.backend.device, before)
        if not len(new := _not_yet_given(splits.train, labels)):
            return Added(transaction.folder.current, 0, [], None, [])
        after = before.added(new.pool.vectors, new.names, new.pool.groups)
        examples, suspects = new.examples(), find_suspects(after, new)
        for name, earlier in before.examples.items():
            examples[name] = [*earlier, *examples.get(name, ())][:EXAMPLES]
        report_test_split(after, splits)
        given = Ledger.of_pool(new.pool, new.names, transaction.folder.next_number)
        version = transaction.commit(
            replace(after, examples=examples),
            labels.without(new.pool.keys) + given,
            f"added {new.pool.name}",
            files=suspects_file(suspects),
            candidate=candidate,
        )
    new_classes = [name for name in after.classes if name not in before.classes]
    return Added(version.number, len(new), new_classes, compare(before, after), suspects)


def _not_yet_given(labelled: Labelled, labels: Ledger) -> Labelled:
    given = set(zip(labels.column("key"), labels.column("label"), strict=True))
    pairs = list(zip(labelled.pool.keys.tolist(), labelled.names, strict=True))
    rows = [row for row, pair in enumerate(pairs) if pair not in given]
    if repeated := len(pairs) - len(rows):
        log.warning("%d samples have been learnt already, and are left out.", repeated)
    if corrections := np.isin(labelled.pool.keys[rows], labels.keys).sum():
        log.warning("%d samples had another label, which these replace.", corrections)
    return labelled.take(rows) if repeated else labelled
