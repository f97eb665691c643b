"""The test: do the most novel samples hold a cluster that is the batch's alone?

It is a scan statistic over balls of nearest neighbours. Each ball has a likelihood ratio for
"the batch is far denser here", and the statistic is their weighted mean. The balls and their
weights ignore which rows are the batch's, so dealing the rows anew gives the null distribution.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri

from couq_dist.compute.backend import Array, Ints, take, to_host
from couq_dist.compute.linear import normalise
from couq_dist.compute.neighbours import nearest
from couq_dist.deploy.scan.comparison import Comparison

DRAWS = 999
_CANDIDATES = 1 / 10  # of all rows
_SMALL_SHARE, _SMALL_COUNT = 1 / 6, 200  # of few rows, more are candidates, up to this many
_CENTRES = 200
_CENTRE_ROWS = 4  # their mean lies nearer to a cluster's middle than any one of them
_SIZES = (3, 5, 8, 12, 20, 50, 150)
_DENSITY_RATIO = 30.0
_EXPANSION, _EXPANSION_ROWS = 0.7, 5
# A gap that chance left in the reference makes the batch's rows there look novel, which the deals
# do not imitate. So their odds get a margin, which grows where the batch outnumbers the reference.
_MARGIN, _MARGIN_GROWTH = 1.1, 0.15
_SPLIT_MARGIN = 1.3  # a scene that was found in pieces makes a small cluster by itself


class Finding(NamedTuple):
    p_value: float
    rows: Ints  # the comparison's rows in the ball that gave the most evidence


def find_cluster(comparison: Comparison, rng: np.random.Generator, scenes_found: bool) -> Finding:
    total = len(comparison.novelty)
    wanted = max(_CANDIDATES * total, min(_SMALL_SHARE * total, _SMALL_COUNT))
    count = max(round(wanted), min(total, _SIZES[2]))
    rows = np.argsort(-comparison.novelty, kind="stable")[:count]
    # An outlier may be of any class in the batch, whatever it is predicted to be.
    odds = np.maximum(comparison.odds[rows], comparison.usual_odds)
    chances = (odds / (1 + odds))[:, None]
    margin = _SPLIT_MARGIN if scenes_found else _MARGIN
    raised = odds * margin * max(comparison.usual_odds, 1) ** _MARGIN_GROWTH
    dealt = rng.random((count, DRAWS)) < (raised / (1 + raised))[:, None]
    deals = np.column_stack([comparison.in_batch[rows], dealt])
    log_ratios = deals * np.log(_DENSITY_RATIO) - np.log1p((_DENSITY_RATIO - 1) * chances)

    balls, log_weights = _balls(take(comparison.points, rows), total)
    evidence = balls @ log_ratios.astype(np.float32) + log_weights[:, None]
    statistics = logsumexp(evidence, axis=0)
    strongest = balls[evidence[:, 0].argmax()] > 0
    return Finding(float(np.mean(statistics >= statistics[0])), rows[strongest])


def _balls(points: Array, total: int) -> tuple[Array, Array]:
    """(balls, points) indicators, and each ball's weight: 1 / its rank by novelty in its size.

    `points` are the most novel of `total` rows, from the most novel on.
    """
    count = points.shape[0]
    points = normalise(points - points.mean(axis=0))
    # Moved towards its neighbours, a point loses its noise.
    _, closest = nearest(points, points, _EXPANSION_ROWS + 1)
    points = normalise(points + _EXPANSION * points[closest[:, 1:]].mean(axis=1))
    _, closest = nearest(points[:_CENTRES], points, _CENTRE_ROWS)
    order = np.argsort(-to_host(points[closest].sum(axis=1) @ points.T), axis=1)
    ranks, normal_scores = np.argsort(order, axis=1), -ndtri((np.arange(count) + 0.5) / total)
    balls = [(ranks < size).astype(np.float32) for size in _SIZES if size <= max(count, _SIZES[0])]
    places = [1 + np.argsort(np.argsort(-ball @ normal_scores)) for ball in balls]
    return np.concatenate(balls), -np.log(np.concatenate(places), dtype=np.float32)
