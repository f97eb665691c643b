"""A class-balanced kernel ridge classifier, in a space that discounts variation within classes."""

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, Ints, blockwise, like
from couq_dist.compute.linear import (
    balanced_weights,
    normalise,
    one_hot,
    thin_whitening,
    whitening,
)
from couq_dist.compute.prototypes import WeightedSamples, group_within_classes
from couq_dist.compute.ridge import fit_ridge, kernel
from couq_dist.methods.parts.heads import Head
from couq_dist.methods.parts.state import Stateful

CENTRES = 512
WHITENING = 1.0
SHARPNESS = 2.0
RIDGE = 0.1
_FEWEST_CENTRES_A_CLASS = 2
# A class with under this share of the mean count has its outputs raised by about gain / count.
_SCARCE_SHARE, _SCARCE_GAIN = 0.5, 8.0
_DISCOUNTED_SHARE = 0.25  # of all variance, that a shift's direction is said to have


class Space(Stateful):
    """Centres unit features, whitens them partly by the covariance within classes, and scales
    them to unit length again.

    `scatter` and `whitener` are (d, d). While the samples number under half of d, `scatter` holds
    their residuals and `whitener` the factor of `thin_whitening`, so that the cost follows them.
    """

    kept = ("scatter", "centre", "whitener")

    def __init__(self, strength: float = WHITENING) -> None:
        self.strength = strength
        self.scatter: Array = None
        self.centre: Array = None

    def observe(self, samples: WeightedSamples) -> None:
        """Add these unit samples to the running covariance."""
        codes = np.unique(samples.labels, return_inverse=True)[1]
        self._add(samples.features - samples.merged(codes).features[codes])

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
        return centred @ self.whitener

    def embed(self, unit: Array) -> Array:
        return blockwise(lambda block: normalise(self.whiten(block)), unit, unit.shape[1])


def _is_thin(matrix: Array) -> bool:
    return bool(2 * matrix.shape[0] < matrix.shape[1])


class KernelHead(Head):
    """Its centres are cluster means within each class, which beat twice as many samples.

    To reach `centres_a_class`, it takes up to twice `centres`.
    """

    kept = ("space", "centres", "coefficients", "gains")

    def __init__(
        self, space: Space, centres: int, ridge: float = RIDGE, centres_a_class: int = 0
    ) -> None:
        super().__init__()
        self.space, self.centre_count, self.ridge = space, centres, ridge
        self.centres_a_class = centres_a_class
        self.gains: Array = None

    def train(self, features: Array, labels: Ints, rng: np.random.Generator) -> None:
        samples = WeightedSamples(normalise(features), labels, np.ones(len(labels)))
        self.space.observe(samples)
        self.space.centre_on(samples)
        self.solve(samples, rng)

    def solve(self, samples: WeightedSamples, rng: np.random.Generator) -> None:
        """Fit to unit samples, or means of them, in the space as it is."""
        self.classes, codes = np.unique(samples.labels, return_inverse=True)
        embedded = samples._replace(features=self.space.embed(samples.features))
        wanted = min(self.centres_a_class * len(self.classes), 2 * self.centre_count)
        count = max(self.centre_count, wanted, _FEWEST_CENTRES_A_CLASS * len(self.classes))
        groups = group_within_classes(embedded, count, steps=2, rng=rng)
        self.centres = normalise(embedded.merged(groups).features)
        self.coefficients = fit_ridge(
            kernel(embedded.features, self.centres, SHARPNESS),
            kernel(self.centres, self.centres, SHARPNESS),
            one_hot(codes, len(self.classes), self.centres),
            like(self.centres, len(codes) * balanced_weights(codes, samples.weights)),
            self.ridge,
        )

    def raise_scarce(self, samples: WeightedSamples, among: Ints) -> None:
        """Balanced weights fit a class's few samples, but its unseen ones still get low outputs."""
        counts = np.bincount(np.searchsorted(self.classes, samples.labels), samples.weights)
        scarcity = np.maximum(1 / np.maximum(counts, 2) - 1 / (_SCARCE_SHARE * counts.mean()), 0)
        self.gains = like(self.centres, 1 + _SCARCE_GAIN * scarcity * np.isin(self.classes, among))

    def raised(self, embedded_outputs: Array) -> Array:
        """To choose a class by. Novelty reads them as they were, since their total would change."""
        return embedded_outputs if self.gains is None else embedded_outputs * self.gains

    def embedded_outputs(self, embedded: Array) -> Array:
        return blockwise(
            lambda block: kernel(block, self.centres, SHARPNESS) @ self.coefficients,
            embedded,
            len(self.centres),
        )

    def outputs(self, features: Array) -> Array:
        return self.raised(self.embedded_outputs(self.space.embed(normalise(features))))
