"""A space that discounts variation within classes."""

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, blockwise, like
from couq_dist.compute.linear import balanced_weights, normalise, thin_whitening, whitening
from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.compute.triangular import times_upper
from couq_dist.methods.parts.state import Stateful

_DISCOUNTED_SHARE = 0.25  # of all variance, that a shift's direction is said to have


class Space(Stateful):
    """Centres unit features, whitens them partly by the covariance within classes, and scales
    them to unit length again.

    `scatter` and the upper triangular `whitener` are (d, d). While the samples number under half of
    d, `scatter` holds their residuals and `whitener` the factor of `thin_whitening`, so that the
    cost follows them.
    """

    kept = ("scatter", "centre", "whitener")

    def __init__(self, strength: float = 1.0) -> None:
        self.strength = strength
        self.scatter: Array = None
        self.centre: Array = None

    def observe(self, samples: WeightedSamples) -> None:
        """Add these unit samples to the running covariance."""
        self._add(samples.residuals())

    def discount(self, displacement: Array) -> None:
        """Make a (1, d) direction, along which the classes have moved, count for very little."""
        xp, direction = array_namespace(displacement), normalise(displacement)
        along = self.scatter @ direction.T
        if _is_thin(self.scatter):
            present, total = xp.sum(along**2), xp.sum(self.scatter**2)
        else:
            present, total = xp.sum(direction @ along), xp.linalg.trace(self.scatter)
        self._add(max(float(_DISCOUNTED_SHARE * total - present), 0) ** 0.5 * direction)

    def _add(self, residuals: Array) -> None:
        if self.scatter is None or _is_thin(self.scatter):
            if self.scatter is not None:
                residuals = array_namespace(residuals).concat([self.scatter, residuals])
            self.scatter = residuals if _is_thin(residuals) else residuals.T @ residuals
        else:
            self.scatter = self.scatter + residuals.T @ residuals
        fit = thin_whitening if _is_thin(self.scatter) else whitening
        self.whitener = fit(self.scatter, self.strength)

    def centre_on(self, samples: WeightedSamples) -> None:
        shares = balanced_weights(samples.labels, samples.weights)
        if np.ptp(samples.labels) == 0:
            shares[:] = 0  # seen from its own mean, a lone class lies in every direction
        self.centre = like(samples.features, shares) @ samples.features

    def whiten(self, unit: Array) -> Array:
        centred = unit - self.centre
        if _is_thin(self.whitener):
            return centred - centred @ self.whitener.T @ self.whitener
        return times_upper(centred, self.whitener)

    def embed(self, unit: Array) -> Array:
        return blockwise(lambda block: normalise(self.whiten(block)), unit, unit.shape[1])

    def embedded(self, samples: WeightedSamples) -> WeightedSamples:
        return samples._replace(features=self.embed(samples.features))


def _is_thin(matrix: Array) -> bool:
    return bool(2 * matrix.shape[0] < matrix.shape[1])
