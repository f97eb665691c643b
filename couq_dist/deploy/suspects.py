"""Labels that look wrong: a fit that has not seen the sample prefers another class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from couq_dist.deploy.labelled import Labelled
from couq_dist.deploy.model import Model
from couq_dist.io.csv import csv_text

FILE = "suspects.csv"


class Suspect(NamedTuple):
    id: str
    label: str
    predicted: str
    doubt: float
    """The log odds of the predicted class against the label."""


def find_suspects(model: Model, learnt: Labelled) -> list[Suspect]:
    """Among the samples that the model has just learnt, the most doubtful first."""
    rows, calibration = model.reference.rows, model.calibration
    places = np.flatnonzero((rows >= 0) & (calibration.doubt > 0))
    return [
        Suspect(
            learnt.pool.ids[rows[place]],
            learnt.names[rows[place]],
            model.name_of(int(calibration.predicted[place])),
            round(float(calibration.doubt[place]), 2),
        )
        for place in places[np.argsort(-calibration.doubt[places], kind="stable")]
    ]


def suspects_file(suspects: Sequence[Suspect]) -> dict[str, bytes]:
    return {FILE: csv_text(map(Suspect._asdict, suspects), Suspect._fields).encode()}
