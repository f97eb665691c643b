"""Suspicious samples in groups, each about as tight as a known class."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from couq_dist.compute.backend import Array, Ints, take, to_host
from couq_dist.compute.linear import normalise, rows_by_label
from couq_dist.compute.neighbours import nearest
from couq_dist.compute.prototypes import WeightedSamples

_MOST_LINKED = 1500  # the others join the nearest group
_LOOSENESS = 0.35  # of a known class's mean cosine, for two groups to merge
_FEWEST, _LEAST_SHARE = 5, 0.05


def group_rows(points: Array, class_closeness: float, rng: np.random.Generator) -> list[Ints]:
    """Average-linkage groups of the unit `points`, largest first. Strays are in none."""
    count = points.shape[0]
    if count < 2:
        return [np.arange(count)] * count
    linked = take(points, rng.permutation(count)[:_MOST_LINKED])
    distances = squareform(np.maximum(1 - to_host(linked @ linked.T), 0), checks=False)
    parts = fcluster(linkage(distances, "average"), 1 - _LOOSENESS * class_closeness, "distance")
    centres = WeightedSamples.of(linked, parts).class_means().features
    nearest_centres = to_host(nearest(points, normalise(centres), 1)[1])[:, 0]
    groups = sorted(rows_by_label(nearest_centres).values(), key=len, reverse=True)
    least = min(max(_FEWEST, _LEAST_SHARE * len(groups[0])), len(groups[0]))
    return [rows for rows in groups if len(rows) >= least]
