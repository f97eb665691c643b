"""Query strategies."""

import numpy as np

from couq_dist.compute.backend import Floats, Ints


def spread(budget: int, rounds: int) -> list[int]:
    """The budget over at most `rounds` rounds, the larger shares first."""
    return [len(share) for share in np.array_split(range(budget), max(min(rounds, budget), 1))]


def highest(scores: Floats, rows: Ints, count: int) -> Ints:
    """The `count` of `rows` with the highest scores, highest first."""
    if 0 < count < len(rows):
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]
