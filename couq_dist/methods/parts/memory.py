"""The exemplars that a learner carries from task to task."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, Flags, Floats, Ints
from couq_dist.compute.linear import balanced_rows
from couq_dist.methods.parts.state import Stateful


class Memory(Stateful):
    """A class-balanced random buffer. `marked` exemplars are the last of their class to go."""

    kept: ClassVar[tuple[str, ...]] = ("features", "labels", "marked")

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.features: Array = None
        self.labels: Ints = np.zeros(0, np.int64)
        self.marked: Flags = np.zeros(0, bool)

    def joined(self, features: Array, labels: Ints) -> tuple[Array, Ints]:
        """The exemplars, followed by these samples."""
        if self.features is None:
            return features, labels
        xp = array_namespace(features)
        return xp.concat([self.features, features]), np.concatenate([self.labels, labels])

    def add(
        self,
        features: Array,
        labels: Ints,
        rng: np.random.Generator,
        marked: Flags | None = None,
    ) -> None:
        marked = np.zeros(len(labels), bool) if marked is None else marked
        self.marked = np.concatenate([self.marked, marked])
        self.features, self.labels = self.joined(features, labels)
        order = np.argsort(rng.random(len(self.labels)) - self.marked)
        self.keep(order[balanced_rows(self.labels[order], self.capacity)])

    def score_marked(self, score: Callable[[Array], Floats]) -> Floats:
        rows = np.flatnonzero(self.marked)
        return score(self.features[rows]) if len(rows) else np.zeros(0)

    def keep(self, rows: Ints) -> None:
        self.features = self.features[rows]
        self.labels, self.marked = self.labels[rows], self.marked[rows]
