"""What a learner knows of a pool's labels, and how it asks for more."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from couq_dist.compute.backend import Floats, Ints

SKIP = -1  # the answer "I cannot tell"; labels below it are groups without a name
NO_ROWS: Ints = np.zeros(0, np.int64)

# Yields the rows to ask for, and is sent the rows that were answered, with their labels.
Rounds: TypeAlias = Generator[Ints, tuple[Ints, Ints], None]


@dataclass(frozen=True)
class Progress:
    """What a learner makes of the pool so far."""

    scores: Floats | None = None
    threshold: float | None = None
    pseudo_rows: Ints = field(default_factory=NO_ROWS.copy)
    pseudo_labels: Ints = field(default_factory=NO_ROWS.copy)


class PoolLabels:
    """What is known of each row of a pool: nothing, an answer, or a pseudo-label.

    Parameters
    ----------
    size : the number of rows in the pool.

    Examples
    --------
    >>> def learn_task(self, pool, budget):
    ...     known = PoolLabels(len(pool))
    ...     yield from known.ask(known.open_rows[:budget])
    ...     known.labels[known.open_rows] = self.predict(pool[known.open_rows])  # pseudo-labels
    """

    def __init__(self, size: int) -> None:
        self.labels: Ints = np.full(size, SKIP)
        self.asked = np.zeros(size, bool)

    def ask(self, rows: Ints) -> Rounds:
        rows, labels = yield rows
        self.labels[rows], self.asked[rows] = labels, True

    @property
    def open_rows(self) -> Ints:
        return np.flatnonzero(~self.asked & (self.labels == SKIP))

    @property
    def labelled_rows(self) -> Ints:
        return np.flatnonzero(self.labels != SKIP)

    @property
    def pseudo_rows(self) -> Ints:
        return np.flatnonzero(~self.asked & (self.labels != SKIP))

    def progress(self, scores: Floats | None = None, threshold: float | None = None) -> Progress:
        return Progress(scores, threshold, self.pseudo_rows, self.labels[self.pseudo_rows])
