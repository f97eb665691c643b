"""Labels that look wrong: a fit that has not seen the sample prefers another class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from couq_dist.compute.backend import Floats
from couq_dist.compute.linear import balanced_rows, normalise, rows_by_label
from couq_dist.compute.neighbours import nearest
from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.deploy.labelled import Labelled
from couq_dist.deploy.model import Model
from couq_dist.deploy.reference import Reference
from couq_dist.io.csv import csv_text
from couq_dist.methods.parts.space import Space

FILE = "suspects.csv"
_NEIGHBOURS, _ITSELF = 5, 0.9999
_MOST_TRUSTED, _MOST_CLASSES = 10_000, 200  # so that the regression costs less than the fit


class Suspect(NamedTuple):
    id: str
    label: str
    predicted: str
    doubt: float
    """Higher the likelier `label` is wrong. It is no probability."""


def find_suspects(model: Model, learnt: Labelled) -> list[Suspect]:
    """Among the samples that the model has just learnt, the most doubtful first."""
    reference, calibration = model.reference, model.calibration
    if not len(places := np.flatnonzero((reference.rows >= 0) & (calibration.doubt > 0))):
        return []
    doubts = calibration.doubt[places]
    # The less doubtful half are mostly hard samples with right labels, which show the borders.
    trusted = reference.take(reference.is_given & ~(calibration.doubt >= np.median(doubts)))
    if len(np.unique(trusted.codes)) > 1:
        doubts = _second_opinion(reference.take(places), trusted, doubts)
    order = np.argsort(-doubts, kind="stable")
    rows, codes = reference.rows[places[order]], calibration.predicted[places[order]]
    return [
        Suspect(learnt.pool.ids[row], learnt.names[row], model.name_of(code), round(doubt, 2))
        for row, code, doubt in zip(rows, codes.tolist(), doubts[order].tolist(), strict=True)
    ]


def _second_opinion(disputed: Reference, trusted: Reference, doubts: Floats) -> Floats:
    """-log p(label) by logistic regression, times the squared distance from the label's class.

    A hard sample still resembles a few of its class. One with a wrong label resembles none.
    """
    from sklearn.linear_model import LogisticRegression

    trusted = trusted.take(balanced_rows(trusted.codes, _MOST_TRUSTED))
    unit, space = normalise(trusted.vectors), Space()
    samples = WeightedSamples.of(unit, trusted.codes)
    space.observe(samples)
    space.centre_on(samples)
    points, others = space.embed(normalise(disputed.vectors)), space.embed(unit)
    classes, doubts = np.unique(trusted.codes), doubts.copy()
    if len(classes) <= _MOST_CLASSES:
        regression = LogisticRegression(C=5, tol=1e-3, max_iter=500).fit(others, trusted.codes)
        rows, columns = np.nonzero(disputed.codes[:, None] == classes)
        doubts[rows] = -regression.predict_log_proba(points)[rows, columns]
    for code, rows in rows_by_label(disputed.codes).items():
        if len(own := others[trusted.codes == code]):
            cosines, _ = nearest(points[rows], own, _NEIGHBOURS)
            doubts[rows] *= (1 - np.mean(cosines * (cosines < _ITSELF), axis=1)) ** 2
    return doubts


def suspects_file(suspects: Sequence[Suspect]) -> dict[str, bytes]:
    return {FILE: csv_text(map(Suspect._asdict, suspects), Suspect._fields).encode()}
