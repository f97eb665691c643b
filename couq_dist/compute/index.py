"""Approximate nearest neighbours among many rows on a CPU, by a Faiss inverted file."""

import math
import sys
from typing import Any

import numpy as np
from array_api_compat import is_numpy_array

from couq_dist.compute.backend import Array
from couq_dist.compute.neighbours import nearest

_LARGE = 12_000
_ROWS_A_CELL = 160  # cells keep their size as the references multiply
_CELLS_PROBED = 10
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

    count, width = references.shape
    # At a byte a value, the cells that a query probes fit in the cache.
    layout = f"IVF{math.ceil(count / _ROWS_A_CELL)},SQ8"
    index: Any = faiss.index_factory(width, layout, faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.max_points_per_centroid, index.cp.spherical = 4, 40, True
    index.by_residual, index.nprobe = False, _CELLS_PROBED
    index.train(references)
    index.add(references)
    closeness, probed = index.quantizer.search(queries, _CELLS_PROBED)
    order = np.argsort(probed[:, 0])  # queries of one cell in a row find its points in the cache
    found = index.search_preassigned(queries[order], k, probed[order], closeness[order])
    similarities, rows = (values[np.argsort(order)] for values in found)
    return np.where(rows < 0, -np.inf, similarities), np.maximum(rows, 0)
