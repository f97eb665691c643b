"""Approximate nearest neighbours among many rows on a CPU, by a Faiss inverted file."""

import math
import sys
from typing import Any

import numpy as np
from array_api_compat import is_numpy_array

from couq_dist.compute.backend import Array, Floats, Ints, blocks
from couq_dist.compute.linear import rows_by_label
from couq_dist.compute.neighbours import nearest

_LARGE = 12_000
_ROWS_A_CELL = 160  # cells keep their size as the references multiply
_CELLS_PROBED = 10
_MOST_CELLS_SCANNED = 12  # of the average size
_MOST_CELLS_OF_ONE_REGION = 640
_CELLS_AROUND = 64  # of each cell of a region, which its rows may probe too
_LANES = 16  # at a width that is no multiple of them, Faiss scans without SIMD, many times slower
_HAS_INDEX = sys.platform != "darwin"  # there, the OpenMP runtimes of Faiss and torch clash


def is_large(rows: Array) -> bool:
    """Whether these rows are on a CPU, and so many that an index pays."""
    return is_numpy_array(rows) and rows.shape[0] > _LARGE


def nearest_at_scale(queries: Array, references: Array, k: int) -> tuple[Array, Array]:
    """For unit rows: by the index where that pays, and else exact."""
    search = nearest_by_index if _HAS_INDEX and is_large(queries) else nearest
    return search(queries, references, k)


def nearest_by_index(queries: Array, references: Array, k: int) -> tuple[Array, Array]:
    """Nearly `nearest`, for unit rows. A match that is missing has the similarity −∞."""
    import faiss
    from faiss.contrib.ivf_tools import add_preassigned

    references = _padded(references)
    queries, cells = _padded(queries), _Cells(references)
    count, width = cells.centres.shape
    # At a byte a value, the cells that a query probes fit in the cache.
    index: Any = faiss.index_factory(width, f"IVF{count},SQ8", faiss.METRIC_INNER_PRODUCT)
    index.by_residual, index.nprobe = False, _CELLS_PROBED
    if count > _MOST_CELLS_OF_ONE_REGION:
        # Among many cells, the nearest are mostly the fullest, and a query's cost would grow.
        index.max_codes = _MOST_CELLS_SCANNED * _ROWS_A_CELL
    index.quantizer.add(cells.centres)
    index.train(references)
    add_preassigned(index, references, cells.nearest(references, 1)[1][:, 0])
    closeness, probed = cells.nearest(queries, _CELLS_PROBED)
    similarities, rows = _no_matches(len(queries), k)
    # Queries of one cell in a row find its points in the cache.
    for some in blocks(np.argsort(probed[:, 0]), width):
        found = index.search_preassigned(queries[some], k, probed[some], closeness[some])
        similarities[some], rows[some] = found
    return np.where(rows < 0, -np.inf, similarities), np.maximum(rows, 0)


def _padded(rows: Array) -> Floats:
    missing = -rows.shape[1] % _LANES
    return np.ascontiguousarray(
        np.pad(rows, ((0, 0), (0, missing))) if missing else rows, np.float32
    )


class _Cells:
    """The centres of an index's cells.

    To compare each row with each centre is quadratic. Many cells are therefore fitted region by
    region, and a row is compared only with the cells in and around its own region.
    """

    def __init__(self, rows: Floats) -> None:
        count = math.ceil(len(rows) / _ROWS_A_CELL)
        if count <= _MOST_CELLS_OF_ONE_REGION:
            self.centres = _kmeans(rows, count)
            self._regions, self._around = self.centres[:1], [np.arange(count)]
            return
        self._regions = _kmeans(rows, math.isqrt(count))
        members = self._by_region(rows)
        self._regions = self._regions[list(members)]
        fitted = [
            _kmeans(rows[own], math.ceil(len(own) / _ROWS_A_CELL)) for own in members.values()
        ]
        self.centres = np.concatenate(fitted)
        self._around = [np.unique(nearest(own, self.centres, _CELLS_AROUND)[1]) for own in fitted]

    def nearest(self, rows: Floats, k: int) -> tuple[Floats, Ints]:
        """Each row's inner products with its k nearest centres, and their cells or else −1."""
        import faiss

        closeness, cells = _no_matches(len(rows), k)
        for region, own in self._by_region(rows).items():
            around = self._around[region]
            centres = self.centres[around]
            for some in blocks(own, rows.shape[1]):
                closeness[some], found = faiss.knn(
                    rows[some], centres, k, faiss.METRIC_INNER_PRODUCT
                )
                cells[some] = np.where(found < 0, -1, around[found])
        return closeness, cells

    def _by_region(self, rows: Floats) -> dict[int, Ints]:
        return rows_by_label(nearest(rows, self._regions, 1)[1][:, 0])


def _kmeans(rows: Floats, count: int) -> Floats:
    import faiss

    sampling = {"min_points_per_centroid": 1, "max_points_per_centroid": 40}
    fit: Any = faiss.Kmeans(rows.shape[1], count, niter=4, spherical=True, **sampling)
    fit.train(rows)
    return fit.centroids


def _no_matches(count: int, k: int) -> tuple[Floats, Ints]:
    return np.full((count, k), -np.inf, np.float32), np.full((count, k), -1)
