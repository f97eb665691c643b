"""Kernel ridge regression on a few centres (the Nyström approximation)."""

from array_api_compat import array_namespace

from couq_dist.compute.backend import Array
from couq_dist.compute.linear import row_major


def kernel(rows: Array, centres: Array, sharpness: float) -> Array:
    """exp(γ (cosine − 1)) between unit vectors: the Gaussian kernel on the sphere."""
    exponents = rows @ (sharpness * centres.T)
    exponents -= sharpness
    return array_namespace(rows).exp(exponents)


class Ridge:
    """Finds the B that minimises Σ_i w_i ‖design_i B − target_i‖² + ridge · tr(Bᵀ between B).

    `between` is the kernel among the m centres, and `design` the (n, m) one of samples and centres.
    """

    def __init__(self, between: Array, ridge: float) -> None:
        xp = array_namespace(between)
        jitter = 1e-4 * xp.eye(between.shape[0], dtype=xp.float64)  # centres may coincide
        # The normal equations square the condition number, which float32 cannot afford.
        self._system: Array = ridge * xp.astype(between, xp.float64) + jitter
        self._right: Array = 0.0
        self._dtype = between.dtype

    def add(self, design: Array, targets: Array, weights: Array) -> None:
        xp = array_namespace(design)
        roots = xp.sqrt(weights)[:, None]
        scaled = xp.astype(design * roots, xp.float64)
        self._system += scaled.T @ scaled
        self._right += scaled.T @ xp.astype(targets * roots, xp.float64)

    def solve(self) -> Array:
        """B for all samples so far."""
        xp = array_namespace(self._system)
        return row_major(xp.astype(xp.linalg.solve(self._system, self._right), self._dtype))
