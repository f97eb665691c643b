"""A nearest-neighbour graph over the memory and a pool, and what it says of each pool row."""

import math

import numpy as np
from array_api_compat import array_namespace
from scipy.special import expit, logit

from couq_dist.compute.backend import Array, Floats, Ints, like, to_host
from couq_dist.compute.graph import Graph
from couq_dist.compute.linear import leading_span, normalise
from couq_dist.compute.prototypes import WeightedSamples

_RANK = 128  # of the subspace that neighbours are sought in, and one more for each known class
_SAMPLES_A_RANK = 10  # of the memory and of the pool, that it is fitted to
# The chance that a random walk goes on at each step: the higher, the farther a value spreads.
_LABEL_ALPHA = 0.95
_ISOLATION_ALPHA = 0.9
_NOVELTY_ALPHA = 0.8
_SMOOTHING_ALPHA, _SMOOTHING_STEPS = 0.5, 2
# A logistic model of "this row is of a new class", rounded from fits to validation pools.
_NOVELTY_SLOPE, _ESCAPE_SLOPE, _INTERCEPT = 2.0, -3.0, -3.5
_ASSUMED_SHARE = 0.15  # of new rows in a pool, at which that model is right
_SHARE_STEPS = 20
_LEAST_ESCAPE = 1e-3  # keeps its logarithm finite


class PoolGraph:
    """Its nodes are the embedded exemplars, followed by the embedded pool."""

    def __init__(
        self, memory: WeightedSamples, pool: Array, neighbours: int, expansion: float
    ) -> None:
        self.exemplars = exemplars = len(memory.labels)
        points = _projected([memory.features, pool], _RANK + len(np.unique(memory.labels)))
        self._graph = Graph(points, exemplars, neighbours)
        if expansion:
            # Moved towards its neighbours, a point loses its noise and finds truer ones.
            points = normalise(points + expansion * self._graph.average(points))
            self._graph = Graph(points, exemplars, neighbours)
        self._points = points
        in_pool = like(points, np.arange(len(points)) >= exemplars)[:, None]
        stays = self._graph.average(self._graph.diffuse(in_pool, _ISOLATION_ALPHA))
        # Near 1 where a walk from a pool row stays in the pool, because no exemplar is close.
        self.isolation: Floats = to_host(stays)[exemplars:, 0]

    def relative_escape(self) -> Floats:
        """How often a walk from each row ends at an exemplar: near 1 for a known class's rows."""
        escape = np.maximum(1 - self.isolation, 0) + _LEAST_ESCAPE
        # Weighted by itself, the mean is that of the known rows, however many are new.
        return escape / np.average(escape, weights=escape)

    def new_odds(self, novelty: Floats) -> Floats:
        """The log odds that each row is of a new class: its surroundings are novel and isolated.

        `novelty` is in standard deviations from that of the known classes.
        """
        values = like(self._points, np.concatenate([np.zeros(self.exemplars), novelty]))[:, None]
        nearby = to_host(self._graph.diffuse(values, _NOVELTY_ALPHA))[self.exemplars :, 0]
        return _NOVELTY_SLOPE * nearby + _ESCAPE_SLOPE * np.log(self.relative_escape()) + _INTERCEPT

    def blended(self) -> Array:
        """The pool's points, blended with their surroundings. They are no longer of unit length."""
        points = self._graph.diffuse(self._points, _SMOOTHING_ALPHA, _SMOOTHING_STEPS)
        return points[self.exemplars :]

    def reach(self, nodes: Ints, codes: Ints, masses: Floats, count: int) -> Array:
        """(pool, count): how much of the mass that each code has at `nodes` spreads to each row."""
        xp = array_namespace(self._points)
        seeds = xp.zeros((len(self._points), count), dtype=self._points.dtype)
        seeds[xp.asarray(nodes), xp.asarray(codes)] = like(seeds, masses)
        spread = self._graph.diffuse(seeds * self._graph.degrees**-0.5, _LABEL_ALPHA)
        return spread[self.exemplars :]


def _projected(parts: list[Array], rank: int) -> Array:
    """All rows, on the unit sphere of their leading subspace. The rest is mostly noise."""
    xp = array_namespace(*parts)
    if rank >= min(parts[0].shape[1], sum(map(len, parts))):
        return xp.concat(parts)
    sample = [part[:: math.ceil(len(part) / (_SAMPLES_A_RANK * rank))] for part in parts]
    span = leading_span(xp.concat(sample), rank)
    return normalise(xp.concat([part @ span for part in parts]))


def at_own_share(new_odds: Floats) -> Floats:
    """The odds at the pool's own share of new rows, which EM finds (Saerens et al., 2002)."""
    odds = new_odds
    for _ in range(_SHARE_STEPS):
        share = (expit(odds).sum() + 1) / (len(odds) + 2)
        odds = new_odds + logit(share) - logit(_ASSUMED_SHARE)
    return odds
