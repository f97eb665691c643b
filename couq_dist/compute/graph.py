"""A symmetric nearest-neighbour graph, and diffusion over it."""

import math
from collections.abc import Callable

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, take
from couq_dist.compute.index import is_large, nearest_at_scale
from couq_dist.compute.linear import TINY, at_least
from couq_dist.compute.sparse import SparseRows

_MOST_VALUES = 1 << 24  # that a large graph spreads at once, of which it holds four copies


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
        degrees = self._inward(self.degrees)
        return self._by_columns(lambda columns: self._edges @ columns / degrees, values)

    def diffuse(self, values: Array, alpha: float, steps: int = 20) -> Array:
        """Iterate F ← α D⁻¹W F + (1 − α) `values`: their mean where a random walk stops."""
        scale = alpha / self._inward(self.degrees)

        def diffused(spread: Array) -> Array:
            anchor = (1 - alpha) * spread
            for _ in range(steps):
                spread = self._edges @ spread
                spread *= scale
                spread += anchor
            return spread

        return self._by_columns(diffused, values)

    def _inward(self, values: Array) -> Array:
        return values if self._order is None else take(values, self._order)

    def _by_columns(self, function: Callable[[Array], Array], values: Array) -> Array:
        """`function` of each column alone, with the rows in the order of the edges."""
        if self._order is None:
            return function(values)
        result = np.empty(values.shape, np.result_type(values, self.degrees))
        width = values.shape[1]
        step = math.ceil(width / math.ceil(values.size / _MOST_VALUES))
        for start in range(0, width, step):
            columns = self._order, slice(start, start + step)
            result[columns] = function(values[columns])
        return result
