"""Small pieces of linear algebra that several methods share."""

from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, is_cupy_array

from couq_dist.compute.backend import Array, Floats, Ints, like, take
from couq_dist.compute.triangular import invert_upper

TINY = 1e-12
_SAFE_LENGTHS = 1e-5, 1e18  # below, TINY distorts a row; above, its square overflows float32


def squared_norms(rows: Array) -> Array:
    """(n, d) → (n,)"""
    xp = array_namespace(rows)
    # CuPy runs vecdot as n tiny matrix products.
    return xp.sum(rows * rows, axis=1) if is_cupy_array(rows) else xp.vecdot(rows, rows)


def at_least(values: Array, floor: float) -> Array:
    return array_namespace(values).maximum(values, like(values, floor))


def row_major(matrix: Array) -> Array:
    """The layout that a saved array comes back in. Another would round products differently."""
    xp = array_namespace(matrix)
    return xp.reshape(xp.reshape(matrix, (-1,)), matrix.shape)


def normalise(rows: Array) -> Array:
    """Rows of length 1, whatever their scale; a row of zeros stays one."""
    xp = array_namespace(rows)
    with np.errstate(over="ignore"):
        lengths = xp.sqrt(squared_norms(rows))[:, None]
    is_extreme = (lengths < _SAFE_LENGTHS[0]) | (lengths > _SAFE_LENGTHS[1])
    if xp.any(is_extreme):
        largest = xp.max(xp.abs(rows), axis=1, keepdims=True)
        rows = rows / xp.where(is_extreme & (largest > 0), largest, xp.ones_like(largest))
        lengths = xp.sqrt(squared_norms(rows))[:, None]
    return rows / (lengths + TINY)


def softmax(logits: Array) -> Array:
    xp = array_namespace(logits)
    weights = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
    return weights / xp.sum(weights, axis=1, keepdims=True)


def one_hot(codes: Array, count: int, reference: Array) -> Array:
    """(n,) codes below `count` → (n, count) indicators beside `reference`."""
    xp = array_namespace(reference)
    return xp.astype(xp.asarray(codes)[:, None] == xp.arange(count)[None, :], reference.dtype)


def places_in(classes: Ints, labels: Ints) -> Ints:
    """Where each label stands in `classes`, which need not be sorted."""
    order = np.argsort(classes)
    return order[np.searchsorted(classes, labels, sorter=order)]


def rows_by_label(labels: Ints) -> dict[int, Ints]:
    """Each label's rows, in their order, by rising label."""
    if len(labels) == 0:
        return {}
    # NumPy sorts 16-bit keys by radix, in linear time.
    keys = labels.astype(np.int16) if np.abs(labels).max() < 2**15 else labels
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return {int(labels[rows[0]]): rows for rows in groups}


def balanced_rows(labels: Ints, limit: int) -> Ints:
    """The first rows of each class, `limit` in all; what a small class leaves goes to the rest."""
    ranks = np.empty(len(labels), np.int64)
    for rows in rows_by_label(labels).values():
        ranks[rows] = np.arange(len(rows))
    return np.sort(np.argsort(ranks, kind="stable")[:limit])


def balanced_weights(labels: Ints, weights: Floats | None = None) -> Floats:
    """Sample weights that sum to 1, with the same share for every class."""
    weights = np.ones(len(labels)) if weights is None else weights
    classes, codes = np.unique(labels, return_inverse=True)
    return weights / (np.bincount(codes, weights)[codes] * len(classes))


def whitening(covariance: Array, strength: float) -> Array:
    """An upper triangular W with W Wᵀ = (strength · Σ / its mean variance + I)⁻¹.

    Only lengths and angles are read after it, so a Cholesky factor does as well as the far
    dearer symmetric root.
    """
    xp, width = array_namespace(covariance), covariance.shape[0]
    relative = covariance / (xp.linalg.trace(covariance) / width + TINY)
    factor = xp.linalg.cholesky(strength * relative + xp.eye(width, dtype=covariance.dtype))
    return row_major(invert_upper(factor.T))


def thin_whitening(residuals: Array, strength: float) -> Array:
    """For Σ = RᵀR with few rows: the (n, d) F for which I − FᵀF is such a map W."""
    xp, width = array_namespace(residuals), residuals.shape[1]
    values, vectors = xp.linalg.eigh(xp.astype(residuals @ residuals.T, xp.float64))
    scale = strength / (xp.sum(values) / width + TINY)
    # W shrinks the direction of each eigenvalue λ by 1 / root. This form does not divide by λ.
    root = xp.sqrt(1 + scale * at_least(values, 0))
    return xp.astype(vectors * xp.sqrt(scale / (root * (root + 1))), residuals.dtype).T @ residuals


def leading_span(rows: Array, rank: int) -> Array:
    """(d, rank) orthonormal columns that hold nearly as much of the rows as their principal axes.

    It is one step of subspace iteration from some of the rows, of which there are `rank` or more.
    """
    start = take(rows, np.linspace(0, rows.shape[0] - 1, rank).astype(np.int64))
    return array_namespace(rows).linalg.qr(rows.T @ (rows @ start.T))[0]


class LinearLayer(NamedTuple):
    centre: Array  # (d,)
    weights: Array  # (d, classes)

    def logits(self, features: Array) -> Array:
        return normalise(features - self.centre) @ self.weights


def fit_linear_layer(
    features: Array, codes: Ints, weights: Floats, steps: int, decay: float = 1e-3
) -> LinearLayer:
    """Minimise the weighted cross-entropy by Nesterov's method; `weights` sum to 1."""
    xp = array_namespace(features)
    share = like(features, weights)[:, None]
    centre = xp.sum(features * share, axis=0)
    inputs = normalise(features - centre)
    weighted = (inputs * share).T
    targets = one_hot(codes, int(codes.max()) + 1, features)
    layer = ahead = xp.zeros((features.shape[1], targets.shape[1]), dtype=features.dtype)
    for step in range(steps):
        # Unit inputs bound the curvature by 1/2, so a step of 2 is safe on any features.
        moved = ahead - 2 * (weighted @ (softmax(inputs @ ahead) - targets) + decay * ahead)
        layer, ahead = moved, moved + step / (step + 3) * (moved - layer)
    return LinearLayer(centre, layer)
