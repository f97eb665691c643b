"""Scores of a learner's output against the hidden truth."""

import numpy as np
from numpy.typing import NDArray

from couq_dist.compute.backend import Floats, Ints


def auroc(scores: Floats, is_new: NDArray[np.bool_]) -> float | None:
    """The chance that a new sample outscores an old one; a tie counts half."""
    old, new = np.sort(scores[~is_new]), np.sort(scores[is_new])
    if len(old) == 0 or len(new) == 0:
        return None
    below = np.searchsorted(old, new, "left") + np.searchsorted(old, new, "right")
    return float(below.mean() / (2 * len(old)))


def share(flags: NDArray[np.bool_]) -> float | None:
    return float(flags.mean()) if len(flags) else None


def name_groups(predicted: Ints, truth: Ints, candidates: Ints) -> Ints:
    """Give unnamed groups (negative labels) the `candidates` that match them best, one to one."""
    unnamed = predicted < 0
    if not unnamed.any() or len(candidates) == 0:
        return predicted
    from scipy.optimize import linear_sum_assignment

    groups, codes = np.unique(predicted[unnamed], return_inverse=True)
    sizes = np.bincount(truth, minlength=candidates.max() + 1)
    overlap = np.zeros((len(groups), len(sizes)))
    np.add.at(overlap, (codes, truth[unnamed]), 1 / sizes[truth[unnamed]])
    matched, classes = linear_sum_assignment(overlap[:, candidates], maximize=True)
    groups[matched] = candidates[classes]
    named = predicted.copy()
    named[unnamed] = groups[codes]
    return named
