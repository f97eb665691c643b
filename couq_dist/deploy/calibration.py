"""How a learner treats known classes' samples that it has not seen, found by cross-fitting.

The method is fitted again without each fold of the reference, and judges that fold.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from couq_dist.compute.backend import Array, Flags, Floats, Ints, like, take, to_host
from couq_dist.deploy.copies import distinct_examples
from couq_dist.deploy.groups import assign_folds
from couq_dist.deploy.probabilities import fit_logits, logits
from couq_dist.deploy.reference import Origin, Reference
from couq_dist.methods import Method
from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.labels import SKIP
from couq_dist.methods.parts.thresholds import threshold

# A fit that lacks a fifth of the samples scores unlike the whole one, so folds are as many as pay.
_FEWEST_FOLDS, _SAMPLES_FITTED = 5, 30_000
_MOST_OUTPUTS, _FEWEST_SAMPLES = 500_000, 2000  # that the probabilities are fitted to
_HALVING_LABELS = 40  # of a class, that halve its softening


class Calibration(NamedTuple):
    """The first three have a value for each row of the reference, NaN or SKIP if it has none."""

    novelty: Floats
    predicted: Ints
    doubt: Floats  # how far the best other class's logit lies above that of the sample's label
    known_novelty: Floats  # what sets the threshold
    temperature: float
    knee: float
    classes: Ints
    softening: Floats  # for each of those, what the logits are divided by where it is the likeliest

    def logits(self, classes: Ints, outputs: Array) -> Array:
        """For `outputs` with a column for each of `classes`. The largest stays the largest."""
        softening = np.ones(len(classes), np.float32)
        _, columns, own = np.intersect1d(classes, self.classes, return_indices=True)
        softening[columns] = self.softening[own]
        divisors = take(like(outputs, softening), outputs.argmax(1))[:, None]
        return logits(outputs, self.temperature, self.knee) / divisors

    def threshold(self, false_alarm_rate: float) -> float:
        return threshold(self.known_novelty, false_alarm_rate)


def refitter(method: Method, original: Learner, reference: Reference) -> Callable[[Ints], Learner]:
    """Fits a learner like `original` to rows of the reference, with one of each set of copies."""
    vectors, codes = reference.vectors, reference.codes
    distinct, _ = distinct_examples(vectors, codes)

    def fit(rows: Ints) -> Learner:
        learner = method.build(original.seed, original.backend)
        kept = np.intersect1d(rows, distinct)
        kept = np.union1d(kept, rows[~np.isin(codes[rows], codes[kept])])  # no class is lost
        learner.fit(original.backend.put(vectors[kept]), codes[kept])
        return learner

    return fit


def calibrate(
    method: Method, original: Learner, reference: Reference, most_folds: int | None = None
) -> Calibration:
    fit = refitter(method, original, reference)
    codes, size = reference.codes, len(reference.codes)
    most_folds = most_folds or original.most_folds
    count = min(max(_SAMPLES_FITTED // max(size, 1), _FEWEST_FOLDS), most_folds)
    rng = np.random.default_rng(0)
    folds = assign_folds(reference.groups, codes, count, rng)
    novelty, predicted = np.full(size, np.nan, np.float32), np.full(size, SKIP)
    classes, columns = np.unique(codes, return_inverse=True)
    outputs = np.full((size, len(classes)), -np.inf, np.float32)
    for fold in range(count):
        fitted = np.flatnonzero(folds != fold)
        is_judged = (folds == fold) & (reference.origins != Origin.MERGED)
        # A class that lies wholly in this fold would be judged as an unknown one.
        if len(rows := np.flatnonzero(is_judged & np.isin(codes, codes[fitted]))):
            learner = fit(fitted)
            features = learner.backend.put(reference.vectors[rows])
            novelty[rows] = learner.novelty(features)
            if learner.classifies:
                learnt, scores = learner.outputs(features)
                outputs[rows[:, None], np.searchsorted(classes, learnt)] = to_host(scores)
                predicted[rows] = classes[outputs[rows].argmax(axis=1)]

    # A class that the learner did not keep has no output, and an infinite loss at any temperature.
    has_output = np.isfinite(outputs[np.arange(size), columns])
    given = rng.permutation(np.flatnonzero(reference.is_given & has_output))
    given = given[: max(_MOST_OUTPUTS // max(len(classes), 1), _FEWEST_SAMPLES)]
    link = fit_logits(outputs[given], columns[given])
    doubt, rows = np.full(size, np.nan, np.float32), np.flatnonzero(predicted != SKIP)
    own = logits(outputs[rows, columns[rows]], *link)
    outputs[rows, columns[rows]] = -np.inf
    doubt[rows] = logits(outputs.max(axis=1, initial=-np.inf)[rows], *link) - own
    error = float(np.mean(predicted[given] != codes[given])) if len(given) else 0.0
    softening = _softening(columns, reference.is_given, error)
    known_novelty = novelty[~np.isnan(novelty)]
    return Calibration(novelty, predicted, doubt, known_novelty, *link, classes, softening)


def _softening(columns: Ints, is_given: Flags, error: float) -> Floats:
    """For each class, 1, or more if it was learnt mostly from the learner's own guesses.

    A head repeats their mistakes with confidence, and cross-fitting cannot see it, as the held-out
    guesses share them. They grow with the error on checked classes, and shrink with each label.
    """
    labels = np.bincount(columns, is_given)
    is_guessed = 2 * labels < np.bincount(columns)
    return 1 + is_guessed * error * _HALVING_LABELS / (_HALVING_LABELS + labels)


def from_exemplars(method: Method, learner: Learner) -> tuple[Reference, Calibration]:
    """For a learner of format 1, which kept no other samples. Its threshold stays as it was."""
    memory, rows = learner.memory, np.arange(len(learner.memory.labels))
    reference = Reference.empty(learner.width)
    if len(rows):
        weights = to_host(getattr(memory, "weights", np.ones(len(rows))))
        is_guess = (weights < 1) | (memory.labels < 0)
        origins = np.select([weights > 1, is_guess], [Origin.MERGED, Origin.PSEUDO], Origin.GIVEN)
        reference = reference.extended(to_host(memory.features), memory.labels, origins, None, rows)
    calibration = calibrate(method, learner, reference, _FEWEST_FOLDS)  # as each load waits for it
    return reference, calibration._replace(known_novelty=learner.known_novelties())
