"""Holds a pool's classes to likely sizes, since a classifier's leanings skew their counts."""

from collections.abc import Callable

import numpy as np

from couq_dist.compute.backend import Array, Floats, like, to_host
from couq_dist.compute.linear import TINY, softmax

PRIOR_COUNT = 0.5  # added to each class's count in the pool
_STEPS = 3  # for each set of logits, which differs little from the last
_PEERS_WITHIN = 2.0  # times the error: a class that is farther from the others is truly so


def likely_sizes(counts: Floats, old: int, error: float) -> Floats:
    """The classes' relative sizes, from `counts` whose logarithms are off by about `error`.

    Among the first `old` classes, and among the others, each is drawn to those of a like count, as
    far as that error explains the differences (after James and Stein, 1961).
    """
    sizes = np.log(counts)
    for side in (sizes[:old], sizes[old:]):
        if len(side) > 1:
            peers = softmax(-(((side[:, None] - side) / (_PEERS_WITHIN * error)) ** 2) / 2)
            side += min(error**2 / (side.var(ddof=1) + TINY), 1) * (peers @ side - side)
    return np.exp(sizes)


class SizePrior:
    """Sinkhorn's scaling to these relative `sizes`, apart for the first `old` classes and the rest.

    How much of the pool is new stays free.
    """

    def __init__(
        self, sizes: Floats, old: int, shares_from: Callable[[Array], Array] = softmax
    ) -> None:
        self._sides = (np.arange(len(sizes)) >= old).astype(int)
        self._parts = sizes / np.bincount(self._sides, sizes)[self._sides]
        self._shares_from, self._log_prior = shares_from, np.log(sizes)
        self._corrections = np.zeros(len(sizes))

    def shares(self, logits: Array) -> Array:
        """(pool, classes) probabilities, whose counts are nearer to the sizes with each call."""
        for _ in range(_STEPS):
            counts = to_host(self._under_prior(logits).sum(axis=0)) + PRIOR_COUNT
            wanted = self._parts * np.bincount(self._sides, counts)[self._sides]
            self._corrections += np.log(wanted / counts)
            self._log_prior = np.log(wanted) + self._corrections
        return self._under_prior(logits)

    def _under_prior(self, logits: Array) -> Array:
        return self._shares_from(logits + like(logits, self._log_prior))
