"""Whether a batch holds known classes that have moved, as under a new camera.

A shift moves every class the same way, and leaves many samples easy to classify. A new class
lies apart too, but the samples that clearly belong to the known classes stay where they were.
"""

from typing import NamedTuple

import numpy as np

from couq_dist.compute.backend import Array, Floats, Ints, like, take, to_host
from couq_dist.compute.linear import normalise, one_hot, squared_norms
from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.methods.parts.space import Space

_UNCLEAR_RATE = 0.1  # a sample is clear if its margin beats this share of the known samples'
_DEVIATIONS = 3.5  # along the other classes' displacement, for a sample to have moved
_LEAST_MOVED = 0.15  # of the median class's clear samples
_FEWEST_CLEAR = 3  # for a class to count as present
_STEADY_SIZE = 10  # a class with fewer clear samples has less say in the direction
_HELD_OUT_EVERY = 3
# The mean cosine between classes' displacements that shows a shared one, and more for few pairs.
_LEAST_AGREEMENT, _CHANCE_AGREEMENT = 0.15, 0.45


class Shift(NamedTuple):
    share: float = 0.0  # of the median class's clear samples, that moved as the other classes did
    classes: int = 1  # that are present in the batch

    @property
    def found(self) -> bool:
        # Beside few classes, a new class next to each of them may pass for a shift of a part.
        return self.share > max(_LEAST_MOVED, 1 / self.classes)


def find_shift(reference: Array, labels: Ints, batch: Array) -> Shift:
    """Test a batch against labelled samples of the known classes.

    Among ten classes, it finds a shift of a quarter of the batch. A batch of nothing but new
    classes may pass for one: only a label can tell those apart.

    Parameters
    ----------
    reference : (n, d) unit vectors of the known classes.
    labels : (n,) their classes.
    batch : (m, d) unit vectors.

    Example
    -------
    ``find_shift(normalise(train), labels, normalise(batch)).found``
    """
    order = np.argsort(labels, kind="stable")
    is_held_out = np.arange(len(order)) % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1
    samples = WeightedSamples.of(reference, labels)
    fitted, space = samples.rows(order[~is_held_out]), Space()
    space.observe(fitted)
    space.centre_on(fitted)
    return measure_shift(space, fitted, take(reference, order[is_held_out]), batch)


def measure_shift(space: Space, known: WeightedSamples, held_out: Array, batch: Array) -> Shift:
    """`find_shift` in a `space` that was fitted to `known`, and not to the `held_out` samples."""
    means = space.whiten(known.class_means().features)
    count = means.shape[0]
    if count < 2 or held_out.shape[0] < _FEWEST_CLEAR:
        return Shift()
    _, usual_margins, usual = _nearest_means(space.whiten(held_out), means)
    classes, margins, residuals = _nearest_means(space.whiten(batch), means)
    clear = np.flatnonzero(margins > np.quantile(usual_margins, _UNCLEAR_RATE))
    classes, residuals = classes[clear], take(residuals, clear)
    sizes = np.bincount(classes, minlength=count)
    present = np.flatnonzero(sizes >= _FEWEST_CLEAR)
    if len(present) < 2:
        return Shift()
    displacements = one_hot(classes, count, means).T @ residuals
    displacements /= like(means, np.maximum(sizes, _STEADY_SIZE))[:, None]
    # Each class is judged along the others' displacement, to which its own noise adds nothing.
    directions = normalise(displacements.sum(axis=0) - displacements)
    usual = to_host(usual @ directions.T)
    along = to_host((residuals * take(directions, classes)).sum(axis=1))
    moved = along > (usual.mean(axis=0) + _DEVIATIONS * usual.std(axis=0))[classes]
    shares = np.bincount(classes, moved, count)[present] / sizes[present]
    weights = np.sqrt(sizes[present])
    return Shift(
        float(np.quantile(shares, 0.5, weights=weights, method="inverted_cdf")), len(present)
    )


def shared_displacement(known: WeightedSamples, batch: WeightedSamples) -> Array | None:
    """The (1, d) way that known classes have moved in a labelled batch, if they agree on one.

    It compares class means, and so finds a drift that is far too slight to show in any sample.
    """
    before, after = known.class_means(), batch.class_means()
    after = after.rows(np.flatnonzero(after.weights >= _FEWEST_CLEAR))
    if (count := len(after.labels)) < 2:
        return None
    moves = after.features - take(before.features, np.searchsorted(before.labels, after.labels))
    directions, pairs = normalise(moves), count * (count - 1) / 2
    cosines = squared_norms(directions.sum(axis=0, keepdims=True)) - squared_norms(directions).sum()
    is_shared = float(cosines[0]) / 2 / pairs > _LEAST_AGREEMENT + _CHANCE_AGREEMENT / pairs**0.5
    return moves.mean(axis=0, keepdims=True) if is_shared else None


def _nearest_means(points: Array, means: Array) -> tuple[Ints, Floats, Array]:
    """Each point's nearest mean, its lead over the next one, and the point less that mean."""
    closeness = to_host(points @ means.T - squared_norms(means) / 2)
    nearest, top = closeness.argmax(axis=1), np.partition(closeness, -2, axis=1)
    return nearest, top[:, -1] - top[:, -2], points - take(means, nearest)
