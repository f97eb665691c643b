"""Groups of a pool's new rows, as coarse or as fine as the known classes are."""

from statistics import geometric_mean

import numpy as np

from couq_dist.compute.backend import Array, Floats, Ints, take
from couq_dist.compute.fitter import Fitter
from couq_dist.compute.kmeans import silhouette
from couq_dist.compute.linear import TINY, normalise, squared_norms
from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.methods.parts.labels import NO_ROWS
from couq_dist.methods.parts.pool_graph import PoolGraph, at_own_share
from couq_dist.methods.parts.queries import highest

_COUNTS_TRIED = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 25, 32)
_FEWEST_A_GROUP = 10
_MOST_SAMPLES = 4000  # that K-means is fitted to
# The least odds and the most relative escape of a row that is grouped, and of a surely new one.
_GROUPED, _SURE = (-1.5, 0.7), (0.0, 0.3)
_SHARE_OF_SURE_ODDS = 0.1  # that the least odds of a grouped row rise by
_SILHOUETTE_OF_ONE = 0.12  # which has none; even one class cut in two scores about 0.11
_VARIANCE_TOLERANCE = 0.3  # groups whose log variance is this far off lose half their merit
_MERIT_POWER = 7  # of the weights with which the counts are averaged


def discover(
    embedded: Array,
    graph: PoolGraph,
    new_odds: Floats,
    count: int | None,
    class_variance: float,
    fitter: Fitter,
    rng: np.random.Generator,
) -> tuple[Ints, Ints]:
    """The rows of the `embedded` pool that look new, and their groups, which are numbers from 0.

    Without a `count`, the silhouette chooses one. It cannot tell a class from its kinds, so it is
    lowered where the groups vary less or more than `class_variance`. Only the groups with enough
    surely new rows are then kept.
    """
    # The fringe of a known class is novel too, but a walk from there meets exemplars.
    odds, escape = at_own_share(new_odds), graph.relative_escape()
    is_grouped, is_sure = ((odds > least) & (escape < most) for least, most in (_GROUPED, _SURE))
    if is_sure.any():
        # A known class with few exemplars is isolated too, but looks far less new than these.
        is_grouped &= odds > _GROUPED[0] + _SHARE_OF_SURE_ODDS * np.median(odds[is_sure])
    rows = np.flatnonzero(is_grouped)
    if count and len(rows) < _FEWEST_A_GROUP * count:
        rows = highest(new_odds, np.arange(len(new_odds)), _FEWEST_A_GROUP * count)
    counts = [count] if count else [k for k in _COUNTS_TRIED if k * _FEWEST_A_GROUP <= len(rows)]
    if not counts:
        return NO_ROWS, NO_ROWS
    points = normalise(graph.blended()[rows])
    drawn = rng.permutation(len(rows))[:_MOST_SAMPLES]
    sample, unsmoothed = take(points, drawn), take(embedded, rows[drawn])
    clusterings = fitter.kmeans(sample, counts, int(rng.integers(2**31)))
    merits = [_merit(unsmoothed, each.assign(sample), class_variance) for each in clusterings]
    # Merits are often level over a range of counts, whose middle is safer than its peak.
    middle = np.average(np.log(counts), weights=np.power(merits, _MERIT_POWER))
    best = clusterings[np.abs(np.log(counts) - middle).argmin()]
    groups = best.assign(points)
    is_kept = np.bincount(groups, is_sure[rows])[groups] >= (0 if count else _FEWEST_A_GROUP)
    return rows[is_kept], np.unique(groups[is_kept], return_inverse=True)[1]


def _merit(unit: Array, groups: Ints, class_variance: float) -> float:
    count, variance = len(np.unique(groups)), variance_within(unit, groups)
    separation = _SILHOUETTE_OF_ONE
    if count > 1:
        # Seen from the known classes' centre and from the rows' own: each misjudges other pools.
        views = unit, unit - unit.mean(axis=0)
        separation = geometric_mean(max(silhouette(view, groups), TINY) for view in views)
    mismatch = np.log((variance + TINY) / class_variance) if class_variance else 0
    return float(separation / (1 + (mismatch / _VARIANCE_TOLERANCE) ** 2))


def variance_within(points: Array, labels: Ints) -> float:
    """The pooled variance of the points around their classes' means; 0 without two of a class."""
    if not (freedom := len(labels) - len(np.unique(labels))):
        return 0.0
    return float(squared_norms(WeightedSamples.of(points, labels).residuals()).sum()) / freedom
