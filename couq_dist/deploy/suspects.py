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
from couq_dist.methods.parts.kernel_head import Space

FILE = "suspects.csv"
_NEIGHBOURS, _DISTANCE_POWER = 5, 4
_MOST_TRUSTED = 20_000


class Suspect(NamedTuple):
    id: str
    label: str
    predicted: str
    doubt: float
    """The log odds of `predicted` against `label`, discounted if others so labelled are near."""


def find_suspects(model: Model, learnt: Labelled) -> list[Suspect]:
    """Among the samples that the model has just learnt, the most doubtful first."""
    reference, calibration = model.reference, model.calibration
    is_disputed = calibration.doubt > 0
    if not len(places := np.flatnonzero((reference.rows >= 0) & is_disputed)):
        return []
    # A hard sample still resembles a few of its class. One with a wrong label resembles none.
    trusted = reference.take(reference.is_given & ~is_disputed)
    distances = _distances_to_own_class(reference.take(places), trusted)
    doubts = calibration.doubt[places] * distances**_DISTANCE_POWER
    order = np.argsort(-doubts, kind="stable")
    rows, codes = reference.rows[places[order]], calibration.predicted[places[order]]
    return [
        Suspect(learnt.pool.ids[row], learnt.names[row], model.name_of(code), round(doubt, 2))
        for row, code, doubt in zip(rows, codes.tolist(), doubts[order].tolist(), strict=True)
    ]


def _distances_to_own_class(disputed: Reference, trusted: Reference) -> Floats:
    """The mean cosine distance, once whitened, to the nearest trusted samples of the same label."""
    distances = np.ones(len(disputed.codes))
    if not len(trusted.codes):
        return distances
    trusted = trusted.take(balanced_rows(trusted.codes, _MOST_TRUSTED))
    unit, space = normalise(trusted.vectors), Space()
    samples = WeightedSamples(unit, trusted.codes, np.ones(len(unit)))
    space.observe(samples)
    space.centre_on(samples)
    points, others = space.embed(normalise(disputed.vectors)), space.embed(unit)
    for code, rows in rows_by_label(disputed.codes).items():
        if len(own := others[trusted.codes == code]):
            distances[rows] -= nearest(points[rows], own, _NEIGHBOURS)[0].mean(axis=1)
    return distances


def suspects_file(suspects: Sequence[Suspect]) -> dict[str, bytes]:
    return {FILE: csv_text(map(Suspect._asdict, suspects), Suspect._fields).encode()}
