"""The exemplars that a learner carries from task to task."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, Flags, Floats, Ints
from couq_dist.compute.linear import balanced_rows
from couq_dist.methods.parts.state import Stateful


class Memory(Stateful):
    """A class-balanced random buffer. `held_out` exemplars are the last of their class to go.

    Each class keeps one exemplar even past the capacity, since replay forgets a class with none.
    """

    kept: ClassVar[tuple[str, ...]] = ("features", "labels", "held_out")

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.features: Array = None
        self.labels: Ints = np.zeros(0, np.int64)
        self.held_out: Flags = np.zeros(0, bool)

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
        held_out: Flags | None = None,
    ) -> None:
        held_out = np.zeros(len(labels), bool) if held_out is None else held_out
        self.held_out = np.concatenate([self.held_out, held_out])
        self.features, self.labels = self.joined(features, labels)
        order = np.argsort(rng.random(len(self.labels)) - self.held_out)
        limit = max(self.capacity, len(np.unique(self.labels)))
        self.keep(order[balanced_rows(self.labels[order], limit)])

    @property
    def held_out_features(self) -> Array:
        return self.features[np.flatnonzero(self.held_out)]

    def score_held_out(self, score: Callable[[Array], Floats]) -> Floats:
        return score(self.held_out_features) if self.held_out.any() else np.zeros(0)

    def keep(self, rows: Ints) -> None:
        self.features = self.features[rows]
        self.labels, self.held_out = self.labels[rows], self.held_out[rows]
