"""Which classes to offer a person for a sample, among them those named a moment ago.

The model's own head knows nothing of the answers so far, and is tuned for its first choice. On the
odd samples that a learner asks about, closeness to each class puts the right one among the first
five more often; `benchmarks/labelling.py` measures both.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from couq_dist.compute.backend import Floats, Ints
from couq_dist.compute.linear import normalise, rows_by_label, whitening
from couq_dist.deploy.labelling.summary import members
from couq_dist.deploy.model import Model
from couq_dist.deploy.pool import Pool
from couq_dist.io.parquet import Vectors

_WHITENING = 5.0
_NEAREST_WEIGHT = 0.5  # of the class's nearest sample, beside its mean
_BORROWED = 10  # an answer's neighbours, which stand in for the samples that a new class lacks
_HELD_OUT = 500
# Classes that are far apart would take it to 0, and every odd sample would look certain.
_TEMPERATURES = (0.04, 1.0)


class Suggester:
    """Ranks classes for the rows of a pool by the samples that a model keeps, with any method."""

    def __init__(self, model: Model, pool: Pool) -> None:
        self._pool, self._neighbours = pool, cache(pool.neighbours)
        reference = model.reference.take(model.reference.codes >= 0)
        present, codes = np.unique(reference.codes, return_inverse=True)
        classes = [model.classes[code] for code in present]
        unit, rows_of = normalise(reference.vectors), rows_by_label(codes)
        means = np.stack([unit[rows].mean(axis=0) for rows in rows_of.values()])
        residuals = unit - means[codes]
        self._centre = means.mean(axis=0) if len(classes) > 2 else 0
        self._whitener = whitening(residuals.T @ residuals, _WHITENING)
        points = self._embed(unit)
        self._samples = {classes[code]: points[rows] for code, rows in rows_of.items()}
        self._temperature = _temperature(points, codes, reference.groups)

    def probabilities(self, rows: Sequence[int], labels: Mapping[int, str]) -> dict[str, float]:
        """Of each class, for these rows together, supposing that they are of one that has a name.

        `labels` are the answers so far. Those of the rows themselves have no say.
        """
        samples, vectors, own = dict(self._samples), self._pool.vectors, set(rows)
        others = members((row, name) for row, name in labels.items() if row not in own)
        for name, answered in others.items():
            if name in samples:
                samples[name] = np.concatenate([samples[name], self._embed(vectors[answered])])
            else:
                nearby = {near for row in answered for near in self._neighbours(row, _BORROWED)}
                nearby -= own | labels.keys()
                samples[name] = self._embed(vectors[[*answered, *nearby]])
        points = self._embed(vectors[rows])
        scores = np.array([_closeness(points, of_class).mean() for of_class in samples.values()])
        return dict(zip(samples, softmax(scores / self._temperature).tolist(), strict=True))

    def _embed(self, vectors: Vectors) -> Floats:
        return normalise((normalise(vectors) - self._centre) @ self._whitener)


def _closeness(points: Floats, samples: Floats) -> Floats:
    """The cosine to a class's mean, and to its nearest sample, which finds its odd corners."""
    mean = normalise(samples.mean(axis=0, keepdims=True))[0]
    return points @ mean + _NEAREST_WEIGHT * (points @ samples.T).max(axis=1)


def _temperature(points: Floats, codes: Ints, groups: Ints) -> float:
    """The one with the least log loss on a fifth of the groups."""
    is_held_out = np.unique(groups, return_inverse=True)[1] % 5 == 4
    kept = rows_by_label(codes[~is_held_out])
    rows = np.flatnonzero(is_held_out & np.isin(codes, list(kept)))
    rows = rows[:: len(rows) // _HELD_OUT + 1]
    if not len(rows):
        return 0.1
    tested, others = points[rows], points[~is_held_out]
    scores = np.stack([_closeness(tested, others[of_class]) for of_class in kept.values()], axis=1)
    is_right = codes[rows, None] == np.array(list(kept))

    def loss(temperature: float) -> float:
        return float(-log_softmax(scores / temperature, axis=1)[is_right].mean())

    return float(minimize_scalar(loss, bounds=_TEMPERATURES, method="bounded").x)
