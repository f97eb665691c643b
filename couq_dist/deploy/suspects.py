"""Labels that look wrong: a fit that has not seen the sample prefers another class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from couq_dist.compute.backend import Floats
from couq_dist.compute.linear import balanced_rows, normalise
from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.deploy.labelled import Labelled
from couq_dist.deploy.model import Model
from couq_dist.deploy.reference import Reference
from couq_dist.io.csv import csv_text
from couq_dist.methods.parts.kernel_head import Space

FILE = "suspects.csv"
_LEARNER_SHARE = 0.2
_MOST_TRUSTED, _MOST_CLASSES = 10_000, 200  # so that the second opinion costs less than the fit


class Suspect(NamedTuple):
    id: str
    label: str
    predicted: str
    doubt: float
    """About the log odds against the label."""


def find_suspects(model: Model, learnt: Labelled) -> list[Suspect]:
    """Among the samples that the model has just learnt, the most doubtful first."""
    reference, calibration = model.reference, model.calibration
    is_disputed = calibration.doubt > 0
    places = np.flatnonzero((reference.rows >= 0) & is_disputed)
    doubts = calibration.doubt[places]
    trusted = reference.take(reference.is_given & ~is_disputed)
    if len(places) > 1 and 1 < len(set(trusted.codes)) <= _MOST_CLASSES:
        second = _surprise(trusted, reference.take(places))
        doubts = _LEARNER_SHARE * doubts + (1 - _LEARNER_SHARE) * second
    suspects = [
        Suspect(learnt.pool.ids[row], learnt.names[row], model.name_of(code), round(doubt, 2))
        for row, code, doubt in zip(
            reference.rows[places].tolist(),
            calibration.predicted[places].tolist(),
            doubts.tolist(),
            strict=True,
        )
    ]
    return sorted(suspects, key=lambda suspect: -suspect.doubt)


def _surprise(trusted: Reference, disputed: Reference) -> Floats:
    """-log p(label) by logistic regression on the undisputed samples, as a second opinion.

    A learner that has fitted other wrong labels is too ready to believe this one.
    """
    from sklearn.linear_model import LogisticRegression

    trusted = trusted.take(balanced_rows(trusted.codes, _MOST_TRUSTED))
    samples = WeightedSamples(
        normalise(trusted.vectors), trusted.codes, np.ones(len(trusted.codes))
    )
    space = Space()
    space.observe(samples)
    space.centre_on(samples)
    second = LogisticRegression(C=3, max_iter=500).fit(space.embed(samples.features), trusted.codes)
    probabilities = second.predict_proba(space.embed(normalise(disputed.vectors)))
    own = (probabilities * (disputed.codes[:, None] == second.classes_)).sum(axis=1)
    is_comparable = np.isin(disputed.codes, second.classes_)
    return -np.log(np.where(is_comparable, own + 1e-9, 1 / len(second.classes_)))


def suspects_file(suspects: Sequence[Suspect]) -> dict[str, bytes]:
    return {FILE: csv_text(map(Suspect._asdict, suspects), Suspect._fields).encode()}
