"""Per-class PCA, and the feature reconstruction error (FRE) against many classes at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, blockwise, to_host
from couq_dist.compute.linear import at_least, normalise, one_hot, row_major, squared_norms
from couq_dist.errors import UserError

_LARGEST_VALUE = 1e14  # sums of their squares must fit in float32
_CLASSES_A_PRODUCT = 64  # keeps the sum over each class's axes cheap beside the projection
_RESOLUTION = 1e-6  # of a squared length: float32 cannot tell a smaller residual from zero


class Subspace(NamedTuple):
    mean: Array  # (d,)
    basis: Array  # (rank, d), orthonormal rows


def rank_for(variances: Array, share: float, samples: int) -> int:
    """The fewest leading axes that hold more than `share` of the falling `variances`.

    The samples span `samples` − 1 axes. One is always left out, or their error would be zero.
    """
    held = np.cumsum(np.maximum(to_host(variances).astype(np.float64), 0))
    if share == 0 or held[-1] == 0:
        return 0
    rank = int(np.searchsorted(held, share * held[-1], side="right")) + 1
    return max(0, min(rank, samples - 2, len(held) - 1))


def fit_subspace(features: Array, variance: float) -> Subspace:
    """The mean-centred PCA of (n, d) features, cut to the share `variance`."""
    xp = array_namespace(features)
    samples, width = features.shape
    if (largest := float(xp.max(xp.abs(features)))) > _LARGEST_VALUE:
        raise UserError(
            f"The features reach {largest:.1e}, and this method takes up to {_LARGEST_VALUE:.0e}. "
            "Divide them by a constant, or choose propagation, which takes any scale."
        )
    mean = xp.mean(features, axis=0)
    centred = features - mean
    # The Gram matrix has the covariance's spectrum, and is the smaller one for few samples.
    few = samples < width
    variances, vectors = xp.linalg.eigh(centred @ centred.T if few else centred.T @ centred)
    rank = rank_for(xp.flip(variances), variance, samples)
    leading = xp.flip(vectors, axis=1)[:, :rank].T
    basis = normalise(leading @ centred if few else leading)
    return Subspace(mean, row_major(basis))


class _Stack:
    """Some subspaces side by side, so that one product projects onto them all.

    FRE² = ‖u‖² − ‖Vu‖² − 2 u·m + ‖m‖², where m is the part of the mean outside the basis V.
    """

    def __init__(self, subspaces: Sequence[Subspace], origin: Array) -> None:
        xp = array_namespace(origin)
        ranks = [subspace.basis.shape[0] for subspace in subspaces]
        bases = xp.concat([subspace.basis for subspace in subspaces])
        means = xp.stack([subspace.mean for subspace in subspaces]) - origin
        self.owners = one_hot(np.repeat(np.arange(len(ranks)), ranks), len(ranks), origin)
        outside = means - ((means @ bases.T) * self.owners.T) @ bases
        self.directions = xp.concat([-2 * outside, bases]).T
        self.offsets = squared_norms(outside)

    def squared_errors_less_norms(self, centred: Array) -> Array:
        products = centred @ self.directions
        classes = self.owners.shape[1]
        along = products[:, classes:] if self.owners.shape[0] else products[:, :0]
        return products[:, :classes] + self.offsets - (along * along) @ self.owners


def reconstruction_errors(
    features: Array, subspaces: Sequence[Subspace], nearest_only: bool = False
) -> Array:
    """FRE_m(u) = ‖u − T_m†(T_m u)‖₂ as (n, classes), or as (n,) for each row's smallest."""
    xp = array_namespace(features)
    # Moving the origin into the data keeps the difference of squares from cancelling.
    origin = xp.mean(xp.stack([subspace.mean for subspace in subspaces]), axis=0)
    stacks = [
        _Stack(subspaces[start : start + _CLASSES_A_PRODUCT], origin)
        for start in range(0, len(subspaces), _CLASSES_A_PRODUCT)
    ]

    def errors(block: Array) -> Array:
        centred = block - origin
        parts = xp.concat([stack.squared_errors_less_norms(centred) for stack in stacks], axis=1)
        norms = squared_norms(centred)
        if nearest_only:
            parts = xp.min(parts, axis=1)
        else:
            norms = norms[:, None]
        return xp.sqrt(xp.maximum(parts + norms, at_least(_RESOLUTION * norms, 1e-30)))

    widest = max(stack.directions.shape[1] for stack in stacks)
    return blockwise(errors, features, features.shape[1] + widest + len(subspaces))
