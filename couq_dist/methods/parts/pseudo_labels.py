"""Which of a pool's likeliest labels are learnt, and with what weight."""

import math

import numpy as np
from scipy.special import expit

from couq_dist.compute.backend import Flags, Floats, Ints, to_host
from couq_dist.compute.linear import TINY, rows_by_label
from couq_dist.methods.parts.labels import PoolLabels
from couq_dist.methods.parts.pool_classifier import Belief
from couq_dist.methods.parts.pool_graph import PoolGraph, at_own_share
from couq_dist.methods.parts.queries import highest

_WELL_SUPPORTED = 0.75  # the quantile of a class's support that `least_support` is a share of
_MOST_UNKNOWN = 0.9  # a row that is likelier than this to be new is not learnt as an old class
_SCARCE_SHARE = 0.25  # of an even share of the pool
_STRAY_REACH = 0.1  # of the answers' median reach; a row with less follows all answers alike
# A pseudo-label's weight is its confidence, times each of these that applies.
_WEIGHT_WHEN_OLD = 0.25
_WEIGHT_OUTSIDE_SHARE = 0.01


def stays_unknown(
    graph: PoolGraph, new_odds: Floats, known: PoolLabels, old_classes: Ints
) -> Flags:
    """The rows that look new, unless answers show that such rows are of old classes.

    That happens under a new camera. It takes both the answers nearby and those at large.
    """
    chance, asked = expit(at_own_share(new_odds)), np.flatnonzero(known.asked)
    if len(asked):
        is_old = np.isin(known.labels[asked], old_classes)
        at_large = chance[asked] @ is_old / (chance[asked].sum() + 1)
        nodes, masses = graph.exemplars + asked, np.ones(len(asked))
        other, old = to_host(graph.reach(nodes, is_old.astype(int), masses, 2)).T
        stray = _STRAY_REACH * np.median(other + old) + TINY
        nearby = (old + stray * at_large) / (other + old + stray)
        chance *= 1 - at_large * nearby
    return chance > _MOST_UNKNOWN


def pseudo_label(
    belief: Belief,
    unknown: Flags,
    known: PoolLabels,
    old_classes: Ints,
    surest_shares: tuple[float, float],
    least_support: float,
) -> Floats:
    """Give the rows in `known` their likeliest classes, and return every row's weight.

    What may be of a class that no answer named is left out, so that it still looks unknown.
    Outside the `surest_shares` of an old and of a new class, a row has hardly any weight.
    """
    labels = belief.classes[to_host(belief.shares.argmax(axis=1))]
    confidence = to_host(belief.shares.max(axis=1)).astype(float)
    answers, weights = known.labels[known.asked], confidence.copy()
    for label, rows in rows_by_label(labels).items():
        if is_old := label in old_classes:
            # A scarce class's rows may be only the others' errors, which would feed on
            # themselves pool after pool. An answer must show that the class is there.
            is_scarce = len(rows) < _SCARCE_SHARE * len(labels) / len(belief.classes)
            is_learnt = ~unknown[rows] & (label in answers or not is_scarce)
        else:
            support = belief.support[rows]
            is_learnt = support >= least_support * np.quantile(support, _WELL_SUPPORTED)
        rows = rows[is_learnt & ~known.asked[rows]]
        known.labels[rows] = label
        surest = highest(confidence, rows, math.ceil(surest_shares[not is_old] * len(rows)))
        weights[np.setdiff1d(rows, surest)] *= _WEIGHT_OUTSIDE_SHARE
        weights[rows] *= _WEIGHT_WHEN_OLD if is_old else 1
    return weights
