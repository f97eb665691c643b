"""Groups of a pool's new rows, as coarse or as fine as the known classes are."""

import numpy as np

from couq_dist.compute.backend import Array, Floats, Ints, take
from couq_dist.compute.fitter import Fitter
from couq_dist.compute.kmeans import silhouette
from couq_dist.compute.linear import TINY, squared_norms
from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.methods.parts.labels import NO_ROWS
from couq_dist.methods.parts.pool_graph import PoolGraph, at_own_share
from couq_dist.methods.parts.queries import highest

_COUNTS_TRIED = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 25, 32)
_FEWEST_A_GROUP = 10
_MOST_SAMPLES = 4000  # that K-means is fitted to
# The least odds and the most relative escape of a row that is grouped, and of a surely new one.
_GROUPED, _SURE = (-1.5, 0.7), (0.0, 0.3)
_COUNT_POWER = 0.15  # of the penalty on many groups, which decides where silhouettes are level
_LOOSENESS_POWER = 2.0  # groups looser than the known classes mix classes, the worse mistake
_CLEAR_SILHOUETTE = 0.25  # what lies above it stands, since classes differ in how much they vary
_SILHOUETTE_OF_ONE = 0.08  # which has none; even one class cut in two scores about this


def discover(
    unit: Array,
    graph: PoolGraph,
    new_odds: Floats,
    count: int | None,
    class_variance: float,
    fitter: Fitter,
    rng: np.random.Generator,
) -> tuple[Ints, Ints]:
    """The rows of the `unit` pool that look new, and their groups, which are numbers from 0.

    Without a `count`, the silhouette chooses one. It cannot tell a class from its kinds, so it is
    lowered where the groups vary less or more than `class_variance`. Only the groups with enough
    surely new rows are then kept.
    """
    # The fringe of a known class is novel too, but a walk from there meets exemplars.
    odds, escape = at_own_share(new_odds), graph.relative_escape()
    is_grouped, is_sure = ((odds > least) & (escape < most) for least, most in (_GROUPED, _SURE))
    rows = np.flatnonzero(is_grouped)
    if count and len(rows) < _FEWEST_A_GROUP * count:
        rows = highest(new_odds, np.arange(len(new_odds)), _FEWEST_A_GROUP * count)
    counts = [count] if count else [k for k in _COUNTS_TRIED if k * _FEWEST_A_GROUP <= len(rows)]
    if not counts:
        return NO_ROWS, NO_ROWS
    points = graph.smoothed(rows)
    drawn = rng.permutation(len(rows))[:_MOST_SAMPLES]
    sample, unsmoothed = take(points, drawn), take(unit, rows[drawn])
    best = max(
        fitter.kmeans(sample, counts, int(rng.integers(2**31))),
        key=lambda clustering: _merit(unsmoothed, clustering.assign(sample), class_variance),
    )
    groups = best.assign(points)
    is_kept = np.bincount(groups, is_sure[rows])[groups] >= (0 if count else _FEWEST_A_GROUP)
    return rows[is_kept], np.unique(groups[is_kept], return_inverse=True)[1]


def _merit(unit: Array, groups: Ints, class_variance: float) -> float:
    samples = WeightedSamples(unit, groups, np.ones(len(groups)))
    count = len(np.unique(groups))
    # A group's mean is fitted to its own rows, which makes them look a little tighter.
    variance = variance_within(samples, np.arange(len(groups))) / max(1 - count / len(groups), TINY)
    separation = silhouette(unit - unit.mean(axis=0), groups) if count > 1 else _SILHOUETTE_OF_ONE
    ratio = (variance + TINY) / (class_variance + TINY) if class_variance else 1
    likeness = ratio if ratio < 1 else ratio**-_LOOSENESS_POWER
    penalty = min(separation, _CLEAR_SILHOUETTE) * (1 - likeness)
    return float((separation - penalty) / count**_COUNT_POWER)


def variance_within(samples: WeightedSamples, rows: Ints) -> float:
    """The mean squared distance from these `rows` to their classes' means; 0 without any."""
    codes = np.unique(samples.labels, return_inverse=True)[1]
    residuals = take(samples.features, rows) - take(samples.merged(codes).features, codes[rows])
    return float(squared_norms(residuals).sum()) / max(len(rows), 1)
