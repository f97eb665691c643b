"""The protocol of COUQ's paper: each pool mixes new classes with twice as many old samples."""

import math
from collections.abc import Iterator

import numpy as np
from pydantic import Field

from couq_dist.compute.backend import Ints
from couq_dist.errors import UserError
from couq_dist.experiment.protocols.base import BaseProtocol, Split
from couq_dist.methods.parts.labels import NO_ROWS


class Protocol(BaseProtocol):
    """Pools of one size that share no sample or, with `full_pools`, that hold every new one."""

    new_per_class: int | None = Field(default=None, ge=1)
    old_per_new: float = Field(default=2.0, gt=0)
    full_pools: bool = False

    def pools(self, split: Split) -> Iterator[Ints]:
        return self._full_pools(split) if self.full_pools else self._disjoint_pools(split)

    def _new_rows(self, split: Split, classes: Ints) -> Ints:
        parts = [split.arriving[label][: self.new_per_class] for label in classes]
        return np.concatenate([NO_ROWS, *parts])

    def _full_pools(self, split: Split) -> Iterator[Ints]:
        wanted = 0
        for task, classes in enumerate(split.arrivals[1:], 1):
            rng, new = split.rng("pool", task), self._new_rows(split, classes)
            if len(new):  # a quiet task keeps the old side of the task before it
                wanted = math.ceil(len(new) * self.old_per_new)
            holdout = np.concatenate([split.holdout[label] for label in split.known_before(task)])
            yield rng.permutation(np.concatenate([new, rng.permutation(holdout)[:wanted]]))

    def _disjoint_pools(self, split: Split) -> Iterator[Ints]:
        known = np.cumsum([len(classes) for classes in split.arrivals[:-1]])
        holdout = _Holdout([split.holdout[label] for label in np.concatenate(split.arrivals)])
        wanted = self._new_samples_a_pool(holdout.largest_even_draw(known))
        for task, (classes, count) in enumerate(zip(split.arrivals[1:], known, strict=True), 1):
            rng = split.rng("pool", task)
            new = rng.permutation(self._new_rows(split, classes))[:wanted]
            old = holdout.draw(count, round((len(new) or wanted) * self.old_per_new))
            yield rng.permutation(np.concatenate([new, old]))

    def _new_samples_a_pool(self, most_old: int) -> int:
        ratio, each, classes = self.old_per_new, self.new_per_class, self.largest_increment
        wanted = each * classes if each else math.floor(most_old / ratio)
        if wanted < 1:
            raise UserError(
                f"The holdout gives a pool {most_old} old samples, too few for one new sample at "
                f"old_per_new: {ratio:g}. Add samples, or raise initial_classes or increment."
            )
        if each and round(wanted * ratio) > most_old:
            raise UserError(
                f"new_per_class: {each} needs {round(wanted * ratio)} old samples a pool, and the "
                f"holdout has {most_old}. Lower it to {math.floor(most_old / ratio / classes)}, "
                "add samples, or let old samples repeat with full_pools: true."
            )
        return wanted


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
