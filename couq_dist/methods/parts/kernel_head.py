"""A class-balanced kernel classifier: ridge regression, plus each class's kernel density."""

import math
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, Flags, Ints, blocks, blockwise, like, take
from couq_dist.compute.linear import balanced_weights, normalise, one_hot
from couq_dist.compute.prototypes import WeightedSamples, group_within_classes
from couq_dist.compute.ridge import Ridge, kernel
from couq_dist.methods.parts.heads import Head
from couq_dist.methods.parts.space import Space

SHARPNESS = 2.0
DENSITY_SHARPNESS = 30.0
RIDGE = 0.1
_CENTRES_OF_ONE_CLASS, _MOST_CENTRES = 128, 1024  # between them, by the root of the classes
_FEWEST_CENTRES_A_CLASS = 2
# A class with under this share of the mean count has its outputs raised by about gain / count.
_SCARCE_SHARE, _SCARCE_GAIN = 0.5, 8.0


class HeldOutOutputs(NamedTuple):
    """The regression's (held-out rows, classes) outputs."""

    unseen: Array  # before it has learnt those rows; a little high, as they helped to place centres
    seen: Array


class KernelHead(Head):
    """Its centres are cluster means within each class, which beat twice as many samples.

    The regression draws the borders. The density adds how close a class's own centres are, which
    wrong pseudo-labels and merged exemplars mislead far less.
    """

    kept = ("space", "centres", "coefficients", "members", "density_weight", "gains")

    def __init__(
        self,
        space: Space,
        centres: int | None = None,
        ridge: float = RIDGE,
        buffer: float = math.inf,
    ) -> None:
        super().__init__()
        self.space, self.centre_count, self.ridge = space, centres, ridge
        self._buffer = buffer  # limits the centres, which may be single samples
        self.members: Array = None  # (centres, classes): each centre's share of its class
        self.density_weight = 0.0
        self.gains: Array = None

    def train(self, features: Array, labels: Ints, rng: np.random.Generator) -> None:
        samples = WeightedSamples.of(normalise(features), labels)
        self.space.observe(samples)
        self.space.centre_on(samples)
        self.solve(self.space.embedded(samples), rng)

    def solve(
        self, embedded: WeightedSamples, rng: np.random.Generator, held_out: Flags | None = None
    ) -> HeldOutOutputs:
        """Fit to embedded samples, or means of them, and to the `held_out` ones last."""
        self.classes, codes = np.unique(embedded.labels, return_inverse=True)
        held_out = np.zeros(len(codes), bool) if held_out is None else held_out
        self._place_centres(embedded, rng)
        weights = len(codes) * balanced_weights(codes, embedded.weights)
        ridge = Ridge(kernel(self.centres, self.centres, SHARPNESS), self.ridge)

        def learn(rows: Ints) -> Array:
            design = kernel(take(embedded.features, rows), self.centres, SHARPNESS)
            targets = one_hot(codes[rows], len(self.classes), design)
            ridge.add(design, targets, like(design, weights[rows]))
            return design

        for rows in blocks(np.flatnonzero(~held_out), len(self.centres)):
            learn(rows)
        before, design = ridge.solve(), learn(np.flatnonzero(held_out))
        self.coefficients = ridge.solve() if held_out.any() else before
        return HeldOutOutputs(design @ before, design @ self.coefficients)

    def _place_centres(self, embedded: WeightedSamples, rng: np.random.Generator) -> None:
        classes = len(self.classes)
        count = self.centre_count or min(round(_CENTRES_OF_ONE_CLASS * classes**0.5), _MOST_CENTRES)
        count = max(int(min(count, self._buffer)), _FEWEST_CENTRES_A_CLASS * classes)
        groups = embedded.merged(group_within_classes(embedded, count, steps=2, rng=rng))
        self.centres = normalise(groups.features)
        owners = np.searchsorted(self.classes, groups.labels)
        shares = like(self.centres, classes * balanced_weights(owners, groups.weights**0.5))
        self.members = shares[:, None] * one_hot(owners, classes, shares)
        # Centres that are single samples would only bring a nearest neighbour's noise.
        self.density_weight = max(1 - len(owners) / float(groups.weights.sum()), 0.0)

    def raise_scarce(self, samples: WeightedSamples, among: Ints) -> None:
        """Balanced weights fit a class's few samples, but its unseen ones still get low outputs."""
        counts = np.bincount(np.searchsorted(self.classes, samples.labels), samples.weights)
        scarcity = np.maximum(1 / np.maximum(counts, 2) - 1 / (_SCARCE_SHARE * counts.mean()), 0)
        self.gains = like(self.centres, 1 + _SCARCE_GAIN * scarcity * np.isin(self.classes, among))

    def regression(self, points: Array) -> Array:
        """Of embedded points. Novelty is read from it, since every target sums to 1."""
        return blockwise(
            lambda block: kernel(block, self.centres, SHARPNESS) @ self.coefficients,
            points,
            len(self.centres),
        )

    def read(self, points: Array) -> tuple[Array, Array]:
        """The `regression` of embedded points, and the outputs that choose a class."""
        parts = map(self.read_block, blocks(points, len(self.centres)))
        regressions, outputs = zip(*parts, strict=True)
        xp = array_namespace(points)
        return xp.concat(regressions), xp.concat(outputs)

    def read_block(self, points: Array) -> tuple[Array, Array]:
        xp, exponents = array_namespace(points), points @ self.centres.T - 1
        regression = xp.exp(SHARPNESS * exponents) @ self.coefficients
        outputs = regression if self.gains is None else regression * self.gains
        if self.density_weight:
            densities = xp.exp(DENSITY_SHARPNESS * exponents) @ self.members
            # Like a cosine with the class, so that a far class's output stays near 0.
            outputs = outputs + self.density_weight * (1 + xp.log(densities) / DENSITY_SHARPNESS)
        return regression, outputs

    def outputs(self, features: Array) -> Array:
        return self.read(self.space.embed(normalise(features)))[1]
