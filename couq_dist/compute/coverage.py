"""Greedy kernel coverage (MaxHerding): choose the samples that stand for the most weight."""

import numpy as np

from couq_dist.compute.backend import Floats, Ints


def priority_sample(weights: Floats, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """`count` rows, heavy ones surely, and factors that keep sums of their weights unbiased."""
    if len(weights) <= count:
        return np.arange(len(weights)), np.ones(len(weights))
    priorities = weights / (1 - rng.random(len(weights)))
    order = np.argsort(-priorities)
    return order[:count], np.maximum(priorities[order[count]] / weights[order[:count]], 1)


class Coverage:
    """Maximises Σ_i w_i max_j K_ij over the chosen j, one choice at a time.

    A row's gain is multiplied by its positive `appeal`.
    """

    def __init__(self, kernel: Floats, appeal: Floats | float = 1.0) -> None:
        self._kernel, self._appeal = kernel, appeal
        self._covered = np.zeros(len(kernel), kernel.dtype)

    def choose(self, weights: Floats, count: int, barred: Ints) -> Ints:
        """The next `count` rows, none of them `barred`, given all earlier choices."""
        weights = weights.astype(self._kernel.dtype)
        gains = weights @ np.maximum(self._kernel - self._covered[:, None], 0)
        gains[barred] = -np.inf
        chosen = np.empty(count, np.int64)
        for turn in range(count):
            chosen[turn] = best = (self._appeal * gains).argmax()
            # Only the rows that the choice covers better change anyone's gain.
            rows = np.flatnonzero(self._kernel[best] > self._covered)
            before, after = self._covered[rows, None], self._kernel[best, rows, None]
            gains -= weights[rows] @ (np.clip(self._kernel[rows], before, after) - before)
            gains[best] = -np.inf
            self._covered[rows] = after[:, 0]
        return chosen
