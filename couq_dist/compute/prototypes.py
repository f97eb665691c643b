"""Weighted samples merged, class by class, into fewer weighted means."""

from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, Floats, Ints, like, take, to_host
from couq_dist.compute.linear import balanced_rows, normalise, rows_by_label
from couq_dist.compute.sparse import SparseRows


class WeightedSamples(NamedTuple):
    features: Array  # (n, d)
    labels: Ints  # (n,)
    weights: Floats  # (n,) on the host: how many samples each row stands for, above 0

    @classmethod
    def of(cls, features: Array, labels: Ints) -> "WeightedSamples":
        """Each of weight 1."""
        return cls(features, labels, np.ones(len(labels)))

    def rows(self, rows: Ints) -> "WeightedSamples":
        return WeightedSamples(take(self.features, rows), self.labels[rows], self.weights[rows])

    def joined(self, other: "WeightedSamples") -> "WeightedSamples":
        return WeightedSamples(
            array_namespace(self.features).concat([self.features, other.features]),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.weights, other.weights]),
        )

    def merged(self, groups: Ints) -> "WeightedSamples":
        """One weighted mean for each of the `groups`, which are numbers from 0, in rising order."""
        xp = array_namespace(self.features)
        totals = np.bincount(groups, self.weights).astype(float)
        used = np.flatnonzero(totals)
        codes = np.cumsum(totals > 0)[groups] - 1
        labels = np.empty(len(used), np.int64)
        labels[codes] = self.labels
        shares = like(self.features, self.weights / totals[groups])
        mixing = SparseRows(
            shares, xp.asarray(codes), xp.arange(len(codes)), (len(used), len(codes))
        )
        return WeightedSamples(mixing @ self.features, labels, totals[used])

    def class_means(self) -> "WeightedSamples":
        """By rising label."""
        return self.merged(np.unique(self.labels, return_inverse=True)[1])

    def residuals(self) -> Array:
        """Each sample less the mean of its class."""
        means = self.class_means()
        return self.features - take(means.features, np.searchsorted(means.labels, self.labels))


def group_within_classes(
    samples: WeightedSamples, limit: int, steps: int, rng: np.random.Generator
) -> Ints:
    """Each unit sample's group, by spherical K-means in its class, with `limit` groups in all.

    The heaviest samples are the seeds, so that earlier groups absorb new samples.
    """
    members = rows_by_label(samples.labels)
    if len(samples.labels) <= limit:
        return np.arange(len(samples.labels))
    heaviest = np.argsort(rng.random(len(samples.labels)) / 2 - samples.weights)
    seeds = heaviest[balanced_rows(samples.labels[heaviest], max(limit, len(members)))]
    groups = np.full(len(samples.labels), -1)
    groups[seeds] = np.arange(len(seeds))
    others = {label: rows[groups[rows] < 0] for label, rows in members.items()}
    _join_nearest(samples.features, others, samples.rows(seeds), groups)
    for _ in range(steps - 1):
        _join_nearest(samples.features, members, samples.merged(groups), groups)
    return groups


def _join_nearest(
    unit: Array, members: dict[int, Ints], centres: WeightedSamples, groups: Ints
) -> None:
    """Set the `groups` of each class's `members` to the nearest centre of that class."""
    xp, directions = array_namespace(unit), normalise(centres.features)
    own_centres = rows_by_label(centres.labels)
    best = [
        xp.argmax(take(unit, rows) @ take(directions, own_centres[label]).T, axis=1)
        for label, rows in members.items()
    ]
    # One transfer for all classes: each would stall a GPU.
    places = np.split(to_host(xp.concat(best)), np.cumsum([len(own) for own in members.values()]))
    for (label, rows), place in zip(members.items(), places, strict=False):
        groups[rows] = own_centres[label][place]


def sigma_points(samples: WeightedSamples, measured: Array, axes: int) -> WeightedSamples:
    """Each class's mean, and pairs around it that have its covariance along its leading `axes`.

    `measured` holds the samples' residuals in the space that says which axes lead.
    """
    xp, means, residuals = array_namespace(measured), samples.class_means(), samples.residuals()
    points, counts = [], []
    for place, rows in enumerate(rows_by_label(samples.labels).values()):
        roots = like(measured, np.sqrt(samples.weights[rows] / means.weights[place]))[:, None]
        mixing = _leading_left_vectors(roots * take(measured, rows), axes)
        counts.append(2 * mixing.shape[1] + 1)
        steps = (counts[-1] / 2) ** 0.5 * (mixing.T @ (roots * take(residuals, rows)))
        mean = means.features[place : place + 1, :]
        points += [mean, mean + steps, mean - steps]
    weights = means.weights / counts
    return WeightedSamples(xp.concat(points), means.labels.repeat(counts), weights.repeat(counts))


def _leading_left_vectors(matrix: Array, count: int) -> Array:
    """Up to `count` left singular vectors as columns, from the smaller of the Gram matrices."""
    xp = array_namespace(matrix)
    if matrix.shape[0] > matrix.shape[1]:
        return normalise((matrix @ _leading_left_vectors(matrix.T, count)).T).T
    vectors = xp.flip(xp.linalg.eigh(matrix @ matrix.T)[1], axis=1)
    return vectors[:, : min(count, matrix.shape[0])]
