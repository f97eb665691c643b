"""A batch beside the model's reference samples, on one nearest-neighbour graph.

The reference's novelty is cross-fitted, so under "nothing is new" its rows are interchangeable
with the batch's, class by class. Every step here treats the two alike. The reference's scores
therefore show what the batch's known samples score, and set the threshold.
"""

from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, Flags, Floats, Ints, like, take, to_host
from couq_dist.compute.graph import Graph
from couq_dist.compute.linear import TINY, rows_by_label, squared_norms
from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.methods.parts.space import Space

_NEIGHBOURS = 10
_NOVELTY_ALPHA, _EXCESS_ALPHA = 0.8, 0.9
_NEARBY_WEIGHT, _EXCESS_WEIGHT = 0.4, 18.0  # beside a row's own novelty, in standard deviations
_FOLDS = 10
_TREND_WEIGHT, _TREND_RIDGE, _RANK_POWER = 15.0, 10.0, 4
_ORDINARY = 0.75  # the share of a class, from its least novel on, by which it is counted
_PRIOR_SAMPLES = 2  # at the mean odds, which steady those of a small class


class Judged(NamedTuple):
    """Samples, with what the model made of them without having learnt them."""

    unit: Array  # (n, d)
    predicted: Ints
    novelty: Floats

    def rows(self, rows: Ints) -> "Judged":
        return Judged(take(self.unit, rows), self.predicted[rows], self.novelty[rows])


class Comparison:
    """The reference's rows, whose true classes are `labels`, followed by the batch's.

    Attributes
    ----------
    space, points : a whitening within the predicted classes, and the rows in it.
    in_batch : which rows are the batch's.
    odds : for each row, how many batch samples a reference sample of its class stands for.
    scale : how much of the model's novelty makes one unit of the scores.
    novelty : each row's novelty together with its surroundings'. It ignores `in_batch`.
    scores : `novelty`, raised where the batch outnumbers the reference more than `odds` explain.
    """

    def __init__(
        self, reference: Judged, labels: Ints, batch: Judged, rng: np.random.Generator
    ) -> None:
        self._first = first = len(labels)
        codes = np.concatenate([labels, reference.predicted, batch.predicted])
        self._labels, predicted = np.split(np.unique(codes, return_inverse=True)[1], [first])
        own = np.concatenate([reference.novelty, batch.novelty])
        self.in_batch: Flags = np.arange(len(own)) >= first
        self._class_odds = _class_odds(self._labels, predicted, own)
        self.odds: Floats = self._class_odds[predicted]
        unit = array_namespace(batch.unit).concat([reference.unit, batch.unit])
        samples, self.space = WeightedSamples.of(unit, predicted), Space()
        self.space.observe(samples)
        self.space.centre_on(samples)
        self.points = self.space.embed(unit)

        graph = Graph(self.points, 0, _NEIGHBOURS)
        nearby = to_host(graph.diffuse(like(self.points, own[:, None]), _NOVELTY_ALPHA))[:, 0]
        self.scale = own.std() + TINY
        self.novelty = own / self.scale + _NEARBY_WEIGHT * nearby / (nearby.std() + TINY)
        excess = self.in_batch - self.odds / (1 + self.odds)
        self.scores = (
            self.novelty
            + _EXCESS_WEIGHT * self._around(excess, graph, rng)
            + _TREND_WEIGHT * self._trend(excess)
        )

    def _around(self, excess: Floats, graph: Graph, rng: np.random.Generator) -> Floats:
        """The batch's share around each row, less the expected one.

        A row reads the column that leaves its own fold out, so that it never counts itself.
        """
        folds = rng.integers(_FOLDS, size=len(self.odds))
        columns = like(self.points, excess[:, None] * (folds[:, None] != np.arange(_FOLDS)))
        return to_host(graph.diffuse(columns, _EXCESS_ALPHA))[np.arange(len(folds)), folds]

    def _trend(self, excess: Floats) -> Floats:
        """The novel rows' excess, as a linear function of the points that the other rows give.

        It reaches a new class's outliers, whose nearest neighbours are known samples.
        """
        ranks = np.searchsorted(np.sort(self.novelty[: self._first]), self.novelty) / self._first
        targets = like(self.points, excess * ranks**_RANK_POWER)
        return to_host(_left_out_ridge(self.points, targets))

    @property
    def usual_odds(self) -> float:
        """The odds of the class of a known sample drawn from the batch."""
        odds = self._class_odds[self._labels]
        return float(np.average(odds, weights=odds))

    @property
    def class_closeness(self) -> float:
        """The mean cosine between two points of the median known class."""
        means = WeightedSamples.of(self.points[: self._first], self._labels).class_means()
        sizes, lengths = means.weights, to_host(squared_norms(means.features))
        return float(np.median((sizes * lengths - 1) / np.maximum(sizes - 1, 1)))

    def p_values(self) -> Floats:
        """For each batch row, the share of the batch's known samples that would score as high."""
        known, batch = np.split(self.scores, [self._first])
        order = np.argsort(known)
        below = np.concatenate([[0], np.cumsum(self._class_odds[self._labels][order])])
        higher = below[-1] - below[np.searchsorted(known[order], batch)]
        return (higher + self.usual_odds) / (below[-1] + self.usual_odds)

    def threshold(self, false_alarm_rate: float) -> float:
        """The score that this share of the batch's known samples exceeds."""
        known, weights = self.scores[: self._first], self._class_odds[self._labels]
        return float(
            np.quantile(known, 1 - false_alarm_rate, weights=weights, method="inverted_cdf")
        )


def _left_out_ridge(points: Array, targets: Array) -> Array:
    """Each row's value under a ridge regression that is fitted to all the other rows."""
    xp, (count, width) = array_namespace(points), points.shape
    if count < width:  # fewer columns have the same inner products
        points = xp.linalg.qr(points.T)[1].T
    system = points.T @ points + _TREND_RIDGE * xp.eye(points.shape[1], dtype=points.dtype)
    solved = points @ xp.linalg.inv(system)
    leverages = xp.sum(solved * points, axis=1)
    return (solved @ (targets @ points) - leverages * targets) / (1 - leverages)


def _class_odds(labels: Ints, predicted: Ints, novelty: Floats) -> Floats:
    """Each class's samples in the batch over those in the reference, were nothing new.

    Only ordinary samples are counted, so that a new class adds nothing to the one it resembles.
    """
    first, count = len(labels), max(labels.max(), predicted.max()) + 1
    limits = np.full(count, -np.inf)
    for label, rows in rows_by_label(labels).items():
        limits[label] = np.quantile(novelty[rows], _ORDINARY)
    is_ordinary = novelty <= limits[predicted]
    known, batch = (
        np.bincount(predicted[part], is_ordinary[part], count)
        for part in (slice(first), slice(first, None))
    )
    mean = (batch.sum() + 1) / (known.sum() + 1)
    odds = (batch + _PRIOR_SAMPLES * mean) / (known + _PRIOR_SAMPLES)
    return odds * (len(predicted) - first) / odds[labels].sum()
