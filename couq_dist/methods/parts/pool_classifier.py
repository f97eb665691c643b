"""The classes of a pool's rows, from a few labelled ones: label spreading, then a mixture."""

from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, Floats, Ints, like, to_host
from couq_dist.compute.linear import at_least, one_hot, places_in, softmax, squared_norms
from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.methods.parts.class_sizes import PRIOR_COUNT, SizePrior, likely_sizes
from couq_dist.methods.parts.pool_graph import PoolGraph

_OLD_ANSWER_MASS = 0.2  # of a class's mass; more would let one wrong answer claim a new class
_UNREACHED = 1e-30  # keeps a logarithm finite
_ODDS_WEIGHT = 0.2  # holds new classes back where a row looks known
_LEAST_SQUARED_LENGTH = 0.01  # a class with no other row has no mean to be close to


class Mixture(NamedTuple):
    """How to refine spread labels by each class's mean and its share of the pool."""

    counting_steps: int = 0  # that count the classes
    sizing_steps: int = 0  # that then hold them to their likely sizes
    count_error: float = 0.0  # of a count's logarithm
    concentration: float = 0.0  # the weight of a row's cosine with a class's mean
    reach_power: float = 2.0  # spreading blurs the borders between classes, and this sharpens them
    trusts_labels: bool = True  # else the labelled rows may change their class too


SPREADING_ONLY = Mixture()
FROM_ANSWERS = Mixture(counting_steps=2, sizing_steps=3, count_error=0.4, concentration=20.0)
FROM_GROUPS = Mixture(
    counting_steps=4,
    sizing_steps=16,
    count_error=0.5,
    concentration=60.0,
    reach_power=1.0,
    trusts_labels=False,
)


class Belief(NamedTuple):
    classes: Ints  # the old ones first
    shares: Array  # (pool, classes) probabilities
    support: Floats  # (pool,) the root of the most mass that any one class spreads to the row


class PoolClassifier:
    """Classifies the embedded `pool` that `graph` links to the embedded `memory`.

    `advice` is (pool, old classes): logits that help to choose among the old classes.
    `new_odds` is the graph's.
    """

    def __init__(
        self,
        graph: PoolGraph,
        memory: WeightedSamples,
        pool: Array,
        advice: Array,
        new_odds: Floats,
    ) -> None:
        self._graph, self._pool, self._advice = graph, pool, advice
        self._looks_known = like(pool, _ODDS_WEIGHT * np.minimum(new_odds, 0))[:, None]
        self.old_classes, codes = np.unique(memory.labels, return_inverse=True)
        masses = np.minimum(memory.weights, 1)  # a doubtful exemplar has less say
        masses /= np.bincount(codes, masses)[codes]
        self._old_reach = graph.reach(np.arange(len(codes)), codes, masses, len(self.old_classes))
        totals = memory.merged(codes)
        self._old_sums = totals.features * like(pool, totals.weights)[:, None]

    def classify(self, rows: Ints, labels: Ints, mixture: Mixture) -> Belief:
        """What follows from the exemplars, and from these `labels` of pool `rows`."""
        xp, old = array_namespace(self._pool), len(self.old_classes)
        classes = np.concatenate([self.old_classes, np.setdiff1d(labels, self.old_classes)])
        columns = places_in(classes, labels)
        reach = self._reach(rows, columns, len(classes))
        spread = mixture.reach_power * xp.log(reach + _UNREACHED)
        spread[:, old:] += self._looks_known

        def shares_from(logits: Array) -> Array:
            shares = softmax(logits)
            any_old = shares[:, :old].sum(axis=1, keepdims=True)
            among_old = softmax(self._advice + logits[:, :old] / mixture.reach_power)
            shares[:, :old] = any_old * among_old
            if mixture.trusts_labels:
                shares[rows] = one_hot(columns, len(classes), shares)
            return shares

        def refined(shares: Array) -> Array:
            return spread + mixture.concentration * self._cosines_with_means(shares)

        shares = shares_from(spread)
        for _ in range(mixture.counting_steps):
            # Spreading gives every class the same mass. The counts keep a rare one small.
            others = at_least(shares.sum(axis=0) - shares, 0) + PRIOR_COUNT
            shares = shares_from(refined(shares) + xp.log(others))
        if mixture.sizing_steps:
            counts = to_host(shares.sum(axis=0)) + PRIOR_COUNT
            prior = SizePrior(likely_sizes(counts, old, mixture.count_error), old, shares_from)
            for _ in range(mixture.sizing_steps):
                shares = prior.shares(refined(shares))
        return Belief(classes, shares, to_host(reach.max(axis=1)) ** 0.5)

    def _reach(self, rows: Ints, columns: Ints, count: int) -> Array:
        xp, old = array_namespace(self._pool), len(self.old_classes)
        reach = xp.zeros((len(self._pool), count), dtype=self._pool.dtype)
        reach[:, :old] = self._old_reach
        if len(rows):
            named, codes, sizes = np.unique(columns, return_inverse=True, return_counts=True)
            masses = (np.where(named < old, _OLD_ANSWER_MASS, 1) / sizes)[codes]
            nodes = self._graph.exemplars + rows
            reach[:, named] += self._graph.reach(nodes, codes, masses, len(named))
        return reach

    def _cosines_with_means(self, shares: Array) -> Array:
        """(pool, classes). A row is left out of each mean, or it would vote for itself."""
        sums = shares.T @ self._pool
        sums[: len(self.old_classes)] += self._old_sums
        products = self._pool @ sums.T
        squared_lengths = squared_norms(sums) - shares * (2 * products - shares)
        return (products - shares) / at_least(squared_lengths, _LEAST_SQUARED_LENGTH) ** 0.5
