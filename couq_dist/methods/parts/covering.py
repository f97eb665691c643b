"""Queries that cover the part of a pool that is isolated and novel: a weighted MaxHerding."""

import numpy as np

from couq_dist.compute.backend import Array, Floats, Ints, to_host
from couq_dist.compute.coverage import Coverage, priority_sample
from couq_dist.compute.linear import TINY, normalise
from couq_dist.compute.ridge import kernel
from couq_dist.methods.parts.labels import PoolLabels
from couq_dist.methods.parts.pool_graph import PoolGraph

MOST_QUERIES = 2000  # of one `Covering`, to bound the kernel among its candidates
_CANDIDATES = 600
_SHARPNESS = 3.5  # of that kernel
# A row's log weight for each standard deviation of its novelty, where new rows are hard to find.
_NOVELTY_SLOPE = 3.0
_LEAST_WEIGHT = 1e-6
_WEIGHT_WHEN_SURE = 0.05  # of a candidate whose class the answers so far have settled
# Coverage prefers the middle of a crowd. This power of a row's own weight lets a rare class win.
_OWN_WEIGHT_POWER = 1.0


class Covering:
    """Chooses up to `budget` open rows over several rounds, each far from the earlier ones."""

    def __init__(
        self,
        graph: PoolGraph,
        blended: Array,
        novelty: Floats,
        new_odds: Floats,
        isolation_power: float,
        known: PoolLabels,
        budget: int,
        rng: np.random.Generator,
    ) -> None:
        # With no more new-looking rows than questions, the most novel rows matter most.
        rarity = budget / max(int(np.sum(new_odds > 0)), budget)
        standardised = (novelty - novelty.max()) / (novelty.std() + TINY)
        weights = graph.isolation**isolation_power * np.exp(rarity * _NOVELTY_SLOPE * standardised)
        weights = weights / (weights.max() + TINY) + _LEAST_WEIGHT
        rows = known.open_rows
        drawn, factors = priority_sample(weights[rows], max(_CANDIDATES, 2 * budget), rng)
        self._known, self._rows = known, rows[drawn]
        self._weights = weights[self._rows] * factors
        self._further = (1 - rarity) * _NOVELTY_SLOPE * standardised[self._rows]
        points = normalise(blended[self._rows])
        appeal = weights[self._rows] ** (rarity * _OWN_WEIGHT_POWER)
        self._coverage = Coverage(to_host(kernel(points, points, _SHARPNESS)), appeal)

    def choose(self, count: int, doubt: Floats, missed: float) -> Ints:
        """The next rows, given how open each pool row's class still is, from 0 to 1.

        `missed` is the share of the questions so far that met an old class. A class with few
        exemplars is isolated too, so novelty then counts for more.
        """
        weights = self._weights * (doubt[self._rows] + _WEIGHT_WHEN_SURE)
        weights *= np.maximum(np.exp(missed * (self._further - self._further.max())), _LEAST_WEIGHT)
        asked = np.flatnonzero(self._known.asked[self._rows])
        return self._rows[self._coverage.choose(weights, count, asked)]
