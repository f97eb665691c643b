"""The tasks that a protocol and a seed draw from a data set, and the samples kept to test on."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, Flags, Ints, blocks, like
from couq_dist.compute.linear import normalise, rows_by_label, squared_norms
from couq_dist.errors import UserError
from couq_dist.experiment.protocols import BaseProtocol, Protocol, Split
from couq_dist.experiment.protocols.base import seeded
from couq_dist.experiment.splitting import Parts, check_apart, cut, hold_out, parted, shuffled
from couq_dist.io.keys import content_key, digest

__all__ = ["Protocol", "Stream", "Task"]

_MOST_TEST_VALUES = 1 << 26  # that a learner is tested on at once


@dataclass(frozen=True)
class Task:
    new_classes: Ints
    rows: Ints  # task 0's labelled samples, or a later task's shuffled pool
    answers: Ints  # what the labeller says of each row


class Stream:
    """`labels` and `groups` are codes from 0. No group lies on both sides of the test split.

    Without `names` and `ids`, classes and rows go by number.
    """

    def __init__(
        self,
        labels: Ints,
        protocol: BaseProtocol,
        seed: int,
        is_test: Flags | None = None,
        names: Sequence[str] | None = None,
        ids: Sequence[str] | None = None,
        groups: Ints | None = None,
    ) -> None:
        self.labels, self.protocol, self.seed = np.asarray(labels, np.int64), protocol, seed
        counts = np.bincount(self.labels)
        present = np.flatnonzero(counts).tolist()
        self.names = names or [str(label) for label in range(len(counts))]
        self._ids = ids
        arrivals = protocol.arrivals(
            seeded(seed, "order").permutation(present),
            {self.names[label]: label for label in present},
        )
        self._test, holdout, self._arriving = self._split(is_test, groups)
        for label in np.sort(np.concatenate(arrivals)):
            sizes = [len(part[label]) for part in (self._test, holdout, self._arriving)]
            if min(sizes) < 1 or sizes[2] < 2:
                more = (
                    "samples" if groups is None else "groups (each is tested whole or not at all)"
                )
                raise UserError(
                    f"Class {self.names[label]!r} is too small: of its {counts[label]} "
                    f"samples, {sizes[0]} are for testing, {sizes[1]} for later pools and "
                    f"{sizes[2]} arrive with it, where the protocol needs 1, 1 and 2. "
                    f"Add {more}, or leave the class out."
                )
        self.tasks = self._draw_tasks(Split(arrivals, self._arriving, holdout, seed))

    def _split(self, is_test: Flags | None, groups: Ints | None) -> tuple[Parts, Parts, Parts]:
        protocol, members = self.protocol, rows_by_label(self.labels)
        if is_test is None:
            test, members = hold_out(members, protocol.test_share, groups)
        else:
            if groups is not None:
                check_apart(groups, is_test, self._ids)
            test, members = parted(members, is_test)
        if protocol.evaluation == "validation":
            test, members = hold_out(members, protocol.test_share, groups)
        kept = np.geomspace(1, 1 / protocol.long_tail, len(members))
        kept = seeded(self.seed, "tail").permutation(kept)
        holdout, arriving = {}, {}
        for label, share in zip(list(members), kept, strict=True):
            rng = seeded(self.seed, "split", label)
            rest, _ = cut(shuffled(members.pop(label), groups, rng), share)
            sides = cut(rest, protocol.holdout_share)
            holdout[label], arriving[label] = (
                sides if groups is None else map(rng.permutation, sides)
            )
        return test, holdout, arriving

    def _draw_tasks(self, split: Split) -> list[Task]:
        drawn = [self.protocol.start(split), *self.protocol.pools(split)]
        protocol = f"The protocol {type(self.protocol).__name__}"
        if len(drawn) != len(split.arrivals):
            raise UserError(
                f"{protocol} gave {len(drawn) - 1} pools. Give one for each of the "
                f"{len(split.arrivals) - 1} tasks after the first."
            )
        is_offered = np.zeros(len(self.labels), bool)
        tasks = []
        for index, (classes, rows) in enumerate(zip(split.arrivals, drawn, strict=True)):
            for label in classes:
                is_offered[split.arriving[label]] = is_offered[split.holdout[label]] = True
            rows = np.asarray(rows, np.int64)
            if len(rows) == 0 or not is_offered[rows].all():
                raise UserError(
                    f"{protocol} gave task {index} no rows, or rows that it may not have. Draw "
                    "from the arriving and holdout rows of the classes that have appeared."
                )
            answers = self._answers(rows, split.known_before(index + 1), index)
            tasks.append(Task(classes, rows, answers))
        return tasks

    def _answers(self, rows: Ints, appeared: Ints, task: int) -> Ints:
        if task == 0:
            return self.labels[rows]
        rng = seeded(self.seed, "noise", task)
        classes = np.sort(appeared)
        shift = rng.integers(1, len(classes), len(rows))
        shift *= rng.random(len(rows)) < self.protocol.label_noise
        return classes[(np.searchsorted(classes, self.labels[rows]) + shift) % len(classes)]

    def labels_allowed(self, budget: float) -> list[int]:
        """For each task after the first: floor(budget × pool size), or a budget above 1 itself."""
        exact = Fraction(str(budget))  # in floats, 0.29 × 100 falls short of 29
        sizes = [len(task.rows) for task in self.tasks[1:]]
        return [min(math.floor(exact if exact > 1 else exact * size), size) for size in sizes]

    def check_budget(self, budget: float, origin: str) -> None:
        """A share that rounds to no label is a mistake, where a budget of 0 is meant."""
        if budget and min(self.labels_allowed(budget)) < 1:
            pool = min(self.labels_allowed(1))
            raise UserError(
                f"{budget:g} allows no label on {origin}, which has a pool of {pool} samples at "
                f"an increment of {self.protocol.largest_increment}. "
                f"Use at least {math.ceil(1000 / pool) / 1000:g}, or more data."
            )

    def classes_by(self, task: int) -> Ints:
        """The classes that have appeared up to and including `task`, in that order."""
        return np.concatenate([earlier.new_classes for earlier in self.tasks[: task + 1]])

    def test_rows(self, task: int) -> Ints:
        return np.concatenate([self._test[label] for label in self.classes_by(task)])

    def ids(self, rows: Ints) -> list[str]:
        return [str(row if self._ids is None else self._ids[row]) for row in rows.tolist()]

    def start_key(self) -> str:
        """A name for all that task 0 learns from and is tested by, whichever protocol drew it."""
        parts = (self.tasks[0].new_classes, self.tasks[0].rows, self.test_rows(0))
        digests = [digest(part.tobytes()).hex() for part in parts]
        return content_key(digests, self.protocol.matches_all_labels)

    def samples(self, features: Array, rows: Ints, task: int) -> Array:
        """A copy of the features of `rows`, as they look during `task`."""
        return self._drifted(features, rows, task, partial(self._radius, features))

    def test_parts(self, features: Array, task: int) -> Iterator[tuple[Ints, Array]]:
        """The `samples` of `test_rows` in parts of a bounded size, each after its places there."""
        rows, radius = self.test_rows(task), cache(partial(self._radius, features))
        count = math.ceil(len(rows) * features.shape[1] / _MOST_TEST_VALUES)
        for places in map(np.sort, np.array_split(np.argsort(rows), count)):
            yield places, self._drifted(features, rows[places], task, radius)

    def _drifted(
        self, features: Array, rows: Ints, task: int, radius: Callable[[int], Array]
    ) -> Array:
        samples, protocol = _read(features, rows), self.protocol
        if protocol.drift:
            members = rows_by_label(self.labels[rows])
            for born, earlier in enumerate(self.tasks[:task]):
                for label in members.keys() & earlier.new_classes.tolist():
                    step = protocol.drift * radius(label)
                    step = step * _direction(features, seeded(self.seed, "drift", label))
                    samples[members[label]] += (task - born) * step
        if protocol.shared_drift and task:
            radii = [radius(label) for label in self.tasks[0].new_classes]
            length = task * protocol.shared_drift * sum(radii) / len(radii)
            samples += length * _direction(features, seeded(self.seed, "shared drift"))
        return samples

    def _radius(self, features: Array, label: int) -> Array:
        own = features[self._arriving[label]]
        return squared_norms(own - own.mean(axis=0)).mean() ** 0.5


def _read(features: Array, rows: Ints) -> Array:
    """`features[rows]`, read from front to back, since they may be a file larger than memory."""
    width = features.shape[1]
    samples = array_namespace(features).empty((len(rows), width), dtype=features.dtype)
    for places in blocks(np.argsort(rows), width):
        samples[places] = features[rows[places]]
    return samples


def _direction(features: Array, rng: np.random.Generator) -> Array:
    return like(features, normalise(rng.normal(size=(1, features.shape[1]))))
