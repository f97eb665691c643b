"""A memory that merges samples in place of dropping them."""

import math

import numpy as np

from couq_dist.compute.backend import Array, Ints, like, to_host
from couq_dist.compute.linear import balanced_rows, normalise, rows_by_label
from couq_dist.compute.prototypes import WeightedSamples, group_within_classes, sigma_points
from couq_dist.methods.parts.memory import Memory
from couq_dist.methods.parts.space import Space

_CALIBRATION_SHARE = 0.3
_AXES = 6  # of each class's covariance, that are kept in place of exemplars
_MOST_VALUES = 100_000_000  # that are absorbed at once, which takes five copies of them


class PrototypeMemory(Memory):
    """Weighted means of similar samples of one class.

    The `held_out` exemplars stay single and stay out of the covariance, so that their novelty
    is that of unseen samples of known classes. With a capacity of 0 it holds each class's mean
    and leading covariance, as sigma points.
    """

    kept = ("weights",)

    def __init__(self, capacity: int, merges: bool) -> None:
        super().__init__(capacity)
        self.merges = merges
        self.weights: Array = None

    @property
    def samples(self) -> WeightedSamples:
        return WeightedSamples(self.features, self.labels, to_host(self.weights).astype(np.float64))

    @property
    def prototypes(self) -> WeightedSamples:
        return self.samples.rows(np.flatnonzero(~self.held_out))

    def keep(self, rows: Ints) -> None:
        super().keep(rows)
        self.weights = self.weights[rows]

    def absorb(self, new: WeightedSamples, space: Space, rng: np.random.Generator) -> None:
        """Take in unit samples, and bring `space` up to date with them."""
        for part in _parts(new.features):
            some = WeightedSamples(new.features[part], new.labels[part], new.weights[part])
            self._absorb(some, space, rng)

    def absorb_labelled(
        self, features: Array, labels: Ints, space: Space, rng: np.random.Generator
    ) -> None:
        """`absorb` for samples of any length and of weight 1, with no second copy of them all."""
        for part in _parts(features):
            self._absorb(WeightedSamples.of(normalise(features[part]), labels[part]), space, rng)

    def _absorb(self, new: WeightedSamples, space: Space, rng: np.random.Generator) -> None:
        past = len(self.labels)
        samples = new if self.features is None else self.samples.joined(new)
        single = self._calibration_rows(samples, past)
        rest = np.setdiff1d(np.arange(len(samples.labels)), single, assume_unique=True)
        if rest[-1] >= past:
            space.observe(samples.rows(rest[rest >= past]))
        space.centre_on(samples)
        merged = self._shrink(samples.rows(rest), self.capacity - len(single), space, rng)
        self.features, self.labels, weights = merged.joined(samples.rows(single))
        self.weights = like(self.features, weights)
        self.held_out = np.arange(len(self.labels)) >= len(merged.labels)

    def _calibration_rows(self, samples: WeightedSamples, past: int) -> Ints:
        """The rows to hold out: in each class, those with the lowest hashes of their features.

        A later sample joins them only if its hash is below theirs. A repeated sample is thus held
        out when its twin was, and none is scored against a prototype that holds a copy of it.
        """
        direction = np.random.default_rng(0).normal(size=samples.features.shape[1])
        hashes = 1000 * to_host(samples.features @ like(samples.features, direction)) % 1
        offered = []
        for rows in rows_by_label(samples.labels).values():
            earlier, fresh = rows[rows < past], rows[rows >= past]
            if len(held_out := earlier[self.held_out[earlier]]):
                offered += [held_out, fresh[hashes[fresh] <= hashes[held_out].max()]]
            else:
                count = max(int(_CALIBRATION_SHARE * len(fresh)), len(fresh) > 1)
                offered.append(fresh[np.argsort(hashes[fresh], kind="stable")[:count]])
        rows = np.concatenate(offered)
        rows = rows[np.argsort(hashes[rows], kind="stable")]
        return rows[balanced_rows(samples.labels[rows], int(_CALIBRATION_SHARE * self.capacity))]

    def _shrink(
        self, samples: WeightedSamples, limit: int, space: Space, rng: np.random.Generator
    ) -> WeightedSamples:
        if not self.merges:
            order = rng.permutation(len(samples.labels))
            limit = max(limit, len(np.unique(samples.labels)))  # a class with none is forgotten
            return samples.rows(order[balanced_rows(samples.labels[order], limit)])
        if not self.capacity:
            measured = samples._replace(features=space.whiten(samples.features)).residuals()
            return sigma_points(samples, measured, _AXES)
        centred = samples._replace(features=normalise(samples.features - space.centre))
        return samples.merged(group_within_classes(centred, limit, steps=1, rng=rng))


def _parts(features: Array) -> list[slice]:
    """Interleaved, so that each has its share of every class even if the rows are sorted."""
    count = math.ceil(math.prod(features.shape) / _MOST_VALUES)
    return [slice(start, None, count) for start in range(count)]
