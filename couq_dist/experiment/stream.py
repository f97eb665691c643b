"""The protocol: which samples arrive in which task, and which are kept to test on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from couq_dist.compute.backend import Array, Ints, like
from couq_dist.compute.linear import normalise, rows_by_label, squared_norms
from couq_dist.errors import UserError

TEST_SHARE = 0.2
HOLDOUT_SHARE = 0.35
_NO_ROWS = np.zeros(0, np.int64)


class Protocol(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    initial_classes: int = Field(ge=1)
    increment: int = Field(ge=1)
    evaluation: Literal["test", "validation"] = "test"
    new_per_class: int | None = Field(default=None, ge=1)
    old_per_new: float = Field(default=2.0, gt=0)
    long_tail: float = Field(default=1.0, ge=1)
    quiet_tasks: int = Field(default=0, ge=0, le=100)
    label_noise: float = Field(default=0.0, ge=0, lt=1)
    drift: float = Field(default=0.0, ge=0)


@dataclass(frozen=True)
class Task:
    new_classes: Ints
    rows: Ints  # task 0's labelled samples, or a later task's shuffled pool
    answers: Ints  # what the labeller says of each row


class Stream:
    """The tasks that one seed draws from a data set's labels, which are codes from 0."""

    def __init__(
        self,
        labels: Ints,
        protocol: Protocol,
        seed: int,
        is_test: NDArray[np.bool_] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.labels, self.protocol, self.seed = np.array(labels, np.int64), protocol, seed
        members = rows_by_label(self.labels)
        if protocol.initial_classes >= len(members):
            raise UserError(
                f"initial_classes: {protocol.initial_classes} leaves none of the {len(members)} "
                "classes to be new. Lower it."
            )
        if protocol.increment > (left := len(members) - protocol.initial_classes):
            raise UserError(
                f"increment: {protocol.increment} is more than the {left} classes that follow "
                "the initial ones. Lower it, or initial_classes."
            )
        self._test, self._holdout, self._arriving = self._split(members, is_test)
        for label, rows in members.items():
            if min(len(self._test[label]), len(self._holdout[label])) < 1 or (
                len(self._arriving[label]) < 2
            ):
                raise UserError(
                    f"Class {names[label] if names else label!r} is too small: of its {len(rows)} "
                    f"samples, {len(self._test[label])} are for testing, "
                    f"{len(self._holdout[label])} for later pools and "
                    f"{len(self._arriving[label])} arrive with it, where the protocol needs 1, 1 "
                    "and 2. Add samples, or leave the class out."
                )
        self.tasks = self._draw_tasks(self._rng("order").permutation(list(members)))

    def _rng(self, purpose: str, *more: int) -> np.random.Generator:
        """A generator for each purpose, so that one setting leaves the other draws as they were."""
        return np.random.default_rng([self.seed, *purpose.encode(), *more])

    def _split(
        self, members: dict[int, Ints], is_test: NDArray[np.bool_] | None
    ) -> tuple[dict[int, Ints], dict[int, Ints], dict[int, Ints]]:
        kept = np.geomspace(1, 1 / self.protocol.long_tail, len(members))
        kept = self._rng("tail").permutation(kept)
        test, holdout, arriving = {}, {}, {}
        for (label, rows), share in zip(members.items(), kept, strict=True):
            fixed = np.random.default_rng(0)  # the same test samples under every seed and name
            if is_test is None:
                test[label], rest = _cut(fixed.permutation(rows), TEST_SHARE)
            else:
                test[label], rest = rows[is_test[rows]], rows[~is_test[rows]]
            if self.protocol.evaluation == "validation":
                test[label], rest = _cut(fixed.permutation(rest), TEST_SHARE)
            rest, _ = _cut(self._rng("split", label).permutation(rest), share)
            holdout[label], arriving[label] = _cut(rest, HOLDOUT_SHARE)
        return test, holdout, arriving

    def _draw_tasks(self, order: Ints) -> list[Task]:
        protocol = self.protocol
        initial = order[: protocol.initial_classes]
        rows = np.concatenate([self._arriving[label] for label in initial])
        tasks = [Task(initial, rows, self.labels[rows])]
        arrivals: list[Ints] = []
        for start in range(len(initial), len(order), protocol.increment):
            arrivals += [order[start : start + protocol.increment]]
            arrivals += [_NO_ROWS] * protocol.quiet_tasks
        known = len(initial) + np.cumsum([0, *map(len, arrivals[:-1])])
        holdout = _Holdout([self._holdout[label] for label in order])
        most_old = holdout.largest_even_draw(known)
        for index, (new_classes, count) in enumerate(zip(arrivals, known, strict=True), 1):
            rng = self._rng("pool", index)
            new, old_size = self._new_side(new_classes, most_old, rng)
            rows = rng.permutation(np.concatenate([new, holdout.draw(count, old_size)]))
            answers = self._answers(rows, order[: count + len(new_classes)], index)
            tasks.append(Task(new_classes, rows, answers))
        return tasks

    def _new_side(self, classes: Ints, most_old: int, rng: np.random.Generator) -> tuple[Ints, int]:
        """A pool's new rows, and how many old ones go with them."""
        ratio, each = self.protocol.old_per_new, self.protocol.new_per_class
        wanted = each * self.protocol.increment if each else math.floor(most_old / ratio)
        if wanted < 1:
            raise UserError(
                f"The holdout gives a pool {most_old} old samples, too few for one new sample at "
                f"old_per_new: {ratio:g}. Add samples, or raise initial_classes or increment."
            )
        if each and round(wanted * ratio) > most_old:
            raise UserError(
                f"new_per_class: {each} needs {round(wanted * ratio)} old samples a pool, and the "
                f"holdout has {most_old}. Lower it to "
                f"{math.floor(most_old / ratio / self.protocol.increment)}, or add samples."
            )
        if len(classes) == 0:
            return _NO_ROWS, round(wanted * ratio)
        arriving = np.concatenate([self._arriving[label][:each] for label in classes])
        new = rng.permutation(arriving)[:wanted]
        return new, round(len(new) * ratio)

    def _answers(self, rows: Ints, appeared: Ints, task: int) -> Ints:
        rng = self._rng("noise", task)
        classes = np.sort(appeared)
        shift = rng.integers(1, len(classes), len(rows))
        shift *= rng.random(len(rows)) < self.protocol.label_noise
        return classes[(np.searchsorted(classes, self.labels[rows]) + shift) % len(classes)]

    def labels_allowed(self, budget: float) -> list[int]:
        """floor(budget × pool size) for each task after the first."""
        exact = Fraction(str(budget))  # in floats, 0.29 × 100 falls short of 29
        return [math.floor(exact * len(task.rows)) for task in self.tasks[1:]]

    def classes_by(self, task: int) -> Ints:
        """The classes that have appeared up to and including `task`."""
        return np.concatenate([earlier.new_classes for earlier in self.tasks[: task + 1]])

    def test_rows(self, task: int) -> Ints:
        return np.concatenate([self._test[label] for label in self.classes_by(task)])

    def samples(self, features: Array, rows: Ints, task: int) -> Array:
        """A copy of the features of `rows`, as they look during `task`."""
        samples = features[rows]
        if not self.protocol.drift:
            return samples
        members = rows_by_label(self.labels[rows])
        for born, earlier in enumerate(self.tasks[:task]):
            for label in members.keys() & earlier.new_classes.tolist():
                own = features[self._arriving[label]]
                radius = squared_norms(own - own.mean(axis=0)).mean() ** 0.5
                drawn = self._rng("drift", label).normal(size=(1, features.shape[1]))
                step = self.protocol.drift * radius * like(features, normalise(drawn))
                samples[members[label]] += (task - born) * step
        return samples


def _cut(rows: Ints, share: float) -> tuple[Ints, Ints]:
    count = round(share * len(rows))
    return rows[:count], rows[count:]


class _Holdout:
    """Hands out each class's held-out rows once, the same share of every known class."""

    def __init__(self, rows: list[Ints]) -> None:
        self._rows = rows
        self._sizes = np.array([len(own) for own in rows])
        self._due = np.zeros(len(rows))
        self._used = np.zeros(len(rows), np.int64)

    def largest_even_draw(self, known: Ints) -> int:
        """2N = 1 / Σ_t (1 / H_t), at which the first classes' holdout lasts to the end."""
        return math.floor(1 / np.sum(1 / np.cumsum(self._sizes)[known - 1]) + 1e-9)

    def draw(self, known: int, size: int) -> Ints:
        sizes, used = self._sizes[:known], self._used[:known]
        self._due[:known] += size * sizes / sizes.sum()
        owed = self._due[:known] - used
        counts = np.floor(np.maximum(owed, 0)).astype(np.int64)
        # Whole samples go to the largest remainders, and the next draw makes up for it.
        remainders = np.where(used + counts < sizes, owed - counts, -np.inf)
        counts[np.argsort(-remainders, kind="stable")[: max(size - counts.sum(), 0)]] += 1
        drawn = [own[a : a + n] for own, a, n in zip(self._rows, used, counts, strict=False)]
        self._used[:known] += counts
        return np.concatenate(drawn)
