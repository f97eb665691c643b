"""Groups without names, for what is new when nobody labels it."""

import numpy as np

from couq_dist.compute.backend import Array, Ints
from couq_dist.compute.fitter import Fitter
from couq_dist.compute.kmeans import Clustering, silhouette
from couq_dist.methods.parts.labels import SKIP

_COUNTS_TRIED = (2, 3, 4, 5, 6, 8, 10, 13, 16, 20)
_FEWEST_A_GROUP = 8
_MOST_SAMPLES = 4000


def find_groups(
    features: Array, count: int | None, fitter: Fitter, rng: np.random.Generator
) -> Clustering:
    """K-means with K = `count`, or else with the K of the best silhouette."""
    sample = features[rng.permutation(len(features))[:_MOST_SAMPLES]]
    counts = [count] if count else [k for k in _COUNTS_TRIED if k * _FEWEST_A_GROUP <= len(sample)]
    tried = fitter.kmeans(sample, counts or [1], int(rng.integers(2**31)))
    centred = sample - sample.mean(axis=0)
    return max(tried, key=lambda clustering: silhouette(centred, clustering.assign(sample)))


def unused_group_labels(classes: Ints, count: int) -> Ints:
    """`count` rising labels below SKIP and below all of `classes`."""
    return classes.min(initial=SKIP) - np.arange(count, 0, -1)
