"""Approximate nearest neighbours on a CPU: each query looks only in the cells closest to it.

This is an inverted file, searched a cell at a time, so that the work is in matrix products.
"""

import math

import numpy as np
from array_api_compat import is_numpy_array

from couq_dist.compute.backend import Array, blocks
from couq_dist.compute.linear import normalise, rows_by_label
from couq_dist.compute.neighbours import largest, nearest, pick
from couq_dist.compute.sparse import SparseRows

_LARGE = 12_000
_ROWS_A_CELL = 160
_CELLS_PROBED = 12
_TRAINING_ROWS_A_CELL, _TRAINING_STEPS = 40, 4
_MOST_CENTRES_SCANNED = 2500  # more get cells of their own, or the time would be quadratic


def is_large(rows: Array) -> bool:
    """Whether these rows are on a CPU, and so many that cells pay."""
    return is_numpy_array(rows) and rows.shape[0] > _LARGE


def nearest_in_cells(queries: Array, references: Array, k: int) -> tuple[Array, Array]:
    """Nearly `nearest`, for unit rows. A match that is missing has the similarity −∞."""
    centres = _centres(references)
    members = rows_by_label(_closest(references, centres, 1)[:, 0])
    probed = _closest(queries, centres[list(members)], _CELLS_PROBED)
    cells = list(members.values())
    similarities = np.full((len(queries), k), -np.inf, queries.dtype)
    rows = np.zeros((len(queries), k), np.int64)

    def visit(visitors: Array, own: Array) -> None:
        products = queries[visitors] @ references[own].T
        gaining = products.max(axis=1) > similarities[visitors, -1]
        visitors, products = visitors[gaining], products[gaining]
        best = largest(products, k)
        values = np.hstack([similarities[visitors], pick(products, best)])
        kept = largest(values, k)
        similarities[visitors] = pick(values, kept)
        rows[visitors] = pick(np.hstack([rows[visitors], own[best]]), kept)

    # The closest cell comes first: it sets a bar that the others seldom clear.
    for choices in (probed[:, :1], probed[:, 1:]):
        for cell, slots in rows_by_label(choices.ravel()).items():
            for visitors in blocks(slots // choices.shape[1], len(cells[cell])):
                visit(visitors, cells[cell])
    return similarities, rows


def _closest(rows: Array, centres: Array, count: int) -> Array:
    search = nearest_in_cells if len(centres) > _MOST_CENTRES_SCANNED else nearest
    return search(rows, centres, count)[1]


def _centres(references: Array) -> Array:
    """Spherical K-means on a sample, with cells that keep their size as the references multiply."""
    count = math.ceil(len(references) / _ROWS_A_CELL)
    drawn = np.random.default_rng(0).permutation(len(references))
    sample = references[drawn[: count * _TRAINING_ROWS_A_CELL]]
    centres, ones = sample[:count], np.ones(len(sample), sample.dtype)
    for _ in range(_TRAINING_STEPS):
        homes = _closest(sample, centres, 1)[:, 0]
        members = SparseRows(ones, homes, np.arange(len(sample)), (count, len(sample)))
        centres = normalise(members @ sample)
    return centres
