"""What a graph over the memory and a pool says of the pool: what is new, and of which class."""

from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, Floats, Ints, like, to_host
from couq_dist.compute.graph import Graph
from couq_dist.compute.linear import normalise, one_hot, places_in, softmax

_NOVELTY_ALPHA = 0.9
_LABEL_ALPHA = 0.95
_OLD_ANSWER_MASS = 0.2  # more would let one wrong answer claim a new class
_UNREACHED = 1e-30


class Belief(NamedTuple):
    classes: Ints  # the old ones first
    shares: Array  # (pool, classes) probabilities
    support: Array  # (pool,) how much of any one class's mass arrives


class PoolGraph:
    """`points` are the embedded exemplars, whose labels are given, followed by the pool.

    `advice` is (pool, old classes): logits that help to choose among the old classes.
    """

    def __init__(
        self, points: Array, exemplar_labels: Ints, advice: Array, neighbours: int, expansion: float
    ) -> None:
        self._first, self._advice = len(exemplar_labels), advice
        self._graph = Graph(points, self._first, neighbours)
        if expansion:
            # Moved towards its neighbours, a point loses its noise and finds truer ones.
            points = normalise(points + expansion * self._graph.average(points))
            self._graph = Graph(points, self._first, neighbours)
        self._points = points
        self.old_classes, codes, sizes = np.unique(
            exemplar_labels, return_inverse=True, return_counts=True
        )
        self._old_reach = self._reach(np.arange(self._first), codes, 1 / sizes[codes])

    def _reach(self, nodes: Ints, codes: Ints, masses: Floats) -> Array:
        """(pool, codes): how much of each code's seed mass diffuses to each pool row."""
        xp = array_namespace(self._points)
        seeds = xp.zeros((len(self._points), int(codes.max()) + 1), dtype=self._points.dtype)
        seeds[xp.asarray(nodes), xp.asarray(codes)] = like(seeds, masses)
        return self._graph.diffuse(seeds * self._graph.degrees**-0.5, _LABEL_ALPHA)[self._first :]

    def isolation(self) -> Floats:
        """Near 1 where a walk from a pool row stays in the pool: no exemplar is close."""
        in_pool = like(self._points, np.arange(len(self._points)) >= self._first)[:, None]
        stays = self._graph.average(self._graph.diffuse(in_pool, _NOVELTY_ALPHA))
        return to_host(stays)[self._first :, 0]

    def share_nearby(self, flags: Floats) -> Floats:
        """The mean of the pool's `flags` around each of its rows, an exemplar counting as 0."""
        values = like(self._points, np.concatenate([np.zeros(self._first), flags]))[:, None]
        return to_host(self._graph.diffuse(values, 0.8))[self._first :, 0]

    def smoothed(self, rows: Ints) -> Array:
        """These pool rows' points, blended with their surroundings."""
        return normalise(self._graph.diffuse(self._points, 0.5, steps=2)[self._first + rows])

    def classify(self, rows: Ints, labels: Ints) -> Belief:
        """What follows from these answers and the exemplars."""
        xp, old = array_namespace(self._points), len(self.old_classes)
        classes = np.concatenate([self.old_classes, np.setdiff1d(labels, self.old_classes)])
        reach = xp.zeros((len(self._old_reach), len(classes)), dtype=self._points.dtype)
        reach[:, :old] = self._old_reach
        answered, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        columns = places_in(classes, answered)
        if len(rows):
            # Every new class has the same mass, however many answers named it.
            masses = np.where(columns < old, _OLD_ANSWER_MASS, 1) / sizes
            reach[:, columns] += self._reach(self._first + rows, codes, masses[codes])
        logits = 2 * xp.log(reach + _UNREACHED)
        shares = softmax(logits)
        any_old = shares[:, :old].sum(axis=1, keepdims=True)
        shares[:, :old] = any_old * softmax(self._advice + logits[:, :old] / 2)
        shares[rows] = one_hot(columns[codes], len(classes), shares)
        return Belief(classes, shares, reach.max(axis=1))
