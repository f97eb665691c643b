"""How a learner treats known classes' samples that it has not seen, found by cross-fitting.

The method is fitted again without each fold of the reference, and judges that fold.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from couq_dist.compute.backend import Flags, Floats, Ints, to_host
from couq_dist.deploy.copies import distinct_examples
from couq_dist.deploy.groups import assign_folds
from couq_dist.deploy.reference import Origin, Reference
from couq_dist.methods import Method
from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.labels import SKIP
from couq_dist.methods.parts.thresholds import threshold

# A fit that lacks a fifth of a few hundred samples finds everything more novel than the whole one.
_FEWEST_FOLDS, _SAMPLES_FITTED = 5, 12_000
_RIVALS = 32  # the outputs kept of each sample: the classes after them hold no probability
_ABSENT = -1e9


class Calibration(NamedTuple):
    """The first three have a value for each row of the reference, NaN or SKIP if it has none."""

    novelty: Floats
    predicted: Ints
    doubt: Floats  # how far the best other class's logit lies above that of the sample's label
    known_novelty: Floats  # what sets the threshold
    temperature: float  # outputs over it are logits

    def threshold(self, false_alarm_rate: float) -> float:
        return threshold(self.known_novelty, false_alarm_rate)


def refitter(method: Method, like: Learner, reference: Reference) -> Callable[[Ints], Learner]:
    """Fits a learner such as `like` to rows of the reference, with one of each set of copies."""
    vectors, codes = reference.vectors, reference.codes
    distinct, _ = distinct_examples(vectors, codes)

    def fit(rows: Ints) -> Learner:
        learner, kept = method.build(like.seed, like.backend), np.intersect1d(rows, distinct)
        kept = np.union1d(kept, rows[~np.isin(codes[rows], codes[kept])])  # no class is lost
        learner.fit(like.backend.put(vectors[kept]), codes[kept])
        return learner

    return fit


def calibrate(method: Method, like: Learner, reference: Reference) -> Calibration:
    fit = refitter(method, like, reference)
    codes, size = reference.codes, len(reference.codes)
    count = min(max(_SAMPLES_FITTED // max(size, 1), _FEWEST_FOLDS), like.most_folds)
    folds = assign_folds(reference.groups, codes, count, np.random.default_rng(0))
    novelty, predicted = np.full(size, np.nan, np.float32), np.full(size, SKIP)
    leads = np.full((size, _RIVALS), _ABSENT, np.float32)
    for fold in range(count):
        fitted = np.flatnonzero(folds != fold)
        is_judged = (folds == fold) & (reference.origins != Origin.MERGED)
        # A class that lies wholly in this fold would be judged as an unknown one.
        if len(rows := np.flatnonzero(is_judged & np.isin(codes, codes[fitted]))):
            learner = fit(fitted)
            features = learner.backend.put(reference.vectors[rows])
            novelty[rows] = learner.novelty(features)
            if learner.classifies:
                classes, outputs = learner.outputs(features)
                predicted[rows] = classes[to_host(outputs.argmax(axis=1))]
                rivals = _leads(to_host(outputs), codes[rows, None] == classes)
                leads[rows, : rivals.shape[1]] = rivals
    is_judged = ~np.isnan(novelty)
    temperature = fit_temperature(leads[is_judged & reference.is_given])
    doubt = np.where(is_judged, leads[:, 0] / temperature, np.nan)
    return Calibration(novelty, predicted, doubt, novelty[is_judged], temperature)


def from_exemplars(method: Method, learner: Learner) -> tuple[Reference, Calibration]:
    """For a learner of format 1, which kept no other samples. Its threshold stays as it was."""
    memory, rows = learner.memory, np.arange(len(learner.memory.labels))
    weights = to_host(getattr(memory, "weights", np.ones(len(rows))))
    origins = np.select([weights > 1, weights < 1], [Origin.MERGED, Origin.PSEUDO], Origin.GIVEN)
    reference = Reference.empty(learner.width).extended(
        to_host(memory.features), memory.labels, origins, None, rows
    )
    calibration = calibrate(method, learner, reference)
    return reference, calibration._replace(known_novelty=learner.known_novelties())


def _leads(outputs: Floats, is_own: Flags) -> Floats:
    """The other classes' outputs less that of the sample's own, largest first."""
    own = np.where(is_own, outputs, outputs.min()).max(axis=1, keepdims=True)
    return -np.sort(-np.where(is_own, _ABSENT, outputs - own), axis=1)[:, :_RIVALS]


def fit_temperature(leads: Floats) -> float:
    """The temperature of the least log loss, given each sample's rivals' leads over its label.

    One further sample is taken to be wrong by the usual margin, as in Laplace's rule: a few that
    are all right do not make a model certain.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import logsumexp

    margins = np.abs(leads[leads[:, 0] > _ABSENT, 0])
    if not margins.any():
        return 1.0
    usual = float(margins.mean())
    logits = np.pad(leads.astype(np.float64) / usual, [(0, 0), (1, 0)])

    def loss(log_gain: float) -> float:
        gain = np.exp(log_gain)
        return float(logsumexp(gain * logits, axis=1).sum() + np.logaddexp(0, gain))

    return usual / float(np.exp(minimize_scalar(loss, bounds=(-3, 6)).x))


def class_shares(probabilities: Floats, steps: int = 50) -> Floats:
    """Each class's share of a batch, by Saerens, Latinne and Decaestecker's EM (2002).

    Heads weigh all classes alike, so counting their predictions would inflate a rare class.
    """
    shares = probabilities.mean(axis=0)
    for _ in range(steps):
        shares = shares * (probabilities.T @ (1 / (probabilities @ shares))) / len(probabilities)
    return shares
