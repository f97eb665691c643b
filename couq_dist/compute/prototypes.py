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


def group_within_classes(
    samples: WeightedSamples, limit: int, steps: int, rng: np.random.Generator
) -> Ints:
    """Each unit sample's group, by spherical K-means in its class, with `limit` groups in all.

    The heaviest samples are the seeds, so that earlier groups absorb new samples.
    """
    xp, members = array_namespace(samples.features), rows_by_label(samples.labels)
    if len(samples.labels) <= limit:
        return np.arange(len(samples.labels))
    heaviest = np.argsort(rng.random(len(samples.labels)) / 2 - samples.weights)
    centres = samples.rows(
        heaviest[balanced_rows(samples.labels[heaviest], max(limit, len(members)))]
    )
    groups = np.empty(len(samples.labels), np.int64)
    for step in range(steps):
        if step:
            centres = samples.merged(groups)
        unit, own_centres = normalise(centres.features), rows_by_label(centres.labels)
        best = [
            xp.argmax(take(samples.features, rows) @ take(unit, own_centres[label]).T, axis=1)
            for label, rows in members.items()
        ]
        # One transfer for all classes: each would stall a GPU.
        places = np.split(
            to_host(xp.concat(best)), np.cumsum([len(own) for own in members.values()])
        )
        for (label, rows), place in zip(members.items(), places, strict=False):
            groups[rows] = own_centres[label][place]
    return groups
