"""A symmetric nearest-neighbour graph, and diffusion over it."""

from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, take
from couq_dist.compute.index import is_large, nearest_at_scale
from couq_dist.compute.linear import TINY, at_least
from couq_dist.compute.sparse import SparseRows


class Graph:
    """Links each of the unit `points` from row `first` on to its k nearest, by cosine³.

    The earlier rows are only linked to. An edge that both ends chose counts twice.
    """

    def __init__(self, points: Array, first: int, k: int) -> None:
        xp, count = array_namespace(points), points.shape[0]
        queries = points[first:, ...]
        # The best match is the point itself, or a copy of it.
        cosines, neighbours = (part[:, 1:] for part in nearest_at_scale(queries, points, k + 1))
        weights, ends = xp.reshape(at_least(cosines, 0) ** 3, (-1,)), xp.reshape(neighbours, (-1,))
        starts = first + xp.arange(ends.shape[0]) // neighbours.shape[1]
        self._edges = SparseRows(
            xp.concat([weights, weights]),
            xp.concat([starts, ends]),
            xp.concat([ends, starts]),
            (count, count),
        )
        self.degrees = self._edges @ xp.ones((count, 1), dtype=points.dtype) + TINY
        self._order = self._edges.renumber() if is_large(queries) else None

    def average(self, values: Array) -> Array:
        """(n, c): the weighted mean of each node's neighbours."""
        return self._outward(self._edges @ self._inward(values)) / self.degrees

    def diffuse(self, values: Array, alpha: float, steps: int = 20) -> Array:
        """Iterate F ← α D⁻¹W F + (1 − α) `values`: their mean where a random walk stops."""
        spread = self._inward(values)
        anchor, scale = (1 - alpha) * spread, alpha / self._inward(self.degrees)
        for _ in range(steps):
            spread = self._edges @ spread
            spread *= scale
            spread += anchor
        return self._outward(spread)

    def _inward(self, values: Array) -> Array:
        return values if self._order is None else take(values, self._order)

    def _outward(self, values: Array) -> Array:
        return values if self._order is None else take(values, self._order.argsort())
