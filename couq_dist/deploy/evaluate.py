"""`evaluate`: how a version does on labelled samples, alone or beside another."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from couq_dist.compute.backend import DeviceChoice, Flags, Floats
from couq_dist.compute.linear import rows_by_label
from couq_dist.deploy.held_out import Fall, paired
from couq_dist.deploy.inputs import Given
from couq_dist.deploy.labelled import Labelled, read_labelled
from couq_dist.deploy.ledger import Ledger
from couq_dist.deploy.model import Model
from couq_dist.deploy.predict import Judge
from couq_dist.deploy.versions import ModelFolder
from couq_dist.errors import UserError
from couq_dist.io.location import Place

log = logging.getLogger(__name__)

_BINS = 15


@dataclass(frozen=True)
class ClassFigures:
    samples: int
    is_known: bool
    """Whether the version has this class."""
    accuracy: float | None
    precision: float | None
    novel: float
    """The share that `is_novel` flags."""
    confusions: dict[str, int]
    """How many went to each other class, the commonest first."""


@dataclass(frozen=True)
class Evaluation:
    """Shares are fractions. One is None where no sample, or no prediction, bears on it."""

    version: int
    samples: int
    copies: int
    """Samples that are identical to one that the version learnt."""
    accuracy: float | None
    """The mean over the source's classes. One that the version lacks counts as 0."""
    known_accuracy: float | None
    """The mean over those that the version has."""
    calibration_error: float | None
    """The mean gap between confidence and accuracy on known classes, in 15 bins."""
    false_alarm_rate: float | None
    """The share of known classes' samples that `is_novel` flags."""
    caught: float | None
    """The share of the other samples that it flags."""
    threshold: float | None
    classes: dict[str, ClassFigures]
    against: "Evaluation | None" = None
    fell: list[Fall] | None = None
    """The classes that this version gets wrong more often than the other."""


@dataclass(frozen=True)
class Marks:
    """A model's judgement of each labelled sample."""

    names: list[str]  # of the classes that the samples have
    codes: np.ndarray
    predicted: np.ndarray | None
    confidence: Floats
    is_known: Flags
    is_novel: Flags
    is_right: Flags

    @classmethod
    def of(cls, model: Model, labelled: Labelled, threshold: float) -> Self:
        judged = model.judge(labelled.pool.vectors)
        truth = np.array(labelled.names, dtype=object)
        names, codes = np.unique(truth, return_inverse=True)
        is_known = np.array([name in model.classes for name in names])[codes]
        predicted = None
        if model.learner.classifies:
            predicted = np.array([model.name_of(c) for c in judged.codes.tolist()], dtype=object)
        is_novel, is_right = judged.novelty > threshold, truth == predicted
        return cls(list(names), codes, predicted, judged.confidence, is_known, is_novel, is_right)

    def by_class(self) -> dict[str, ClassFigures]:
        figures, calls = {}, Counter(() if self.predicted is None else self.predicted)
        for code, rows in rows_by_label(self.codes).items():
            name, right = self.names[code], int(self.is_right[rows].sum())
            wrong = () if self.predicted is None else self.predicted[rows[~self.is_right[rows]]]
            figures[name] = ClassFigures(
                samples=len(rows),
                is_known=bool(self.is_known[rows[0]]),
                accuracy=right / len(rows) if calls else None,
                precision=right / calls[name] if calls[name] else None,
                novel=float(self.is_novel[rows].mean()),
                confusions=dict(Counter(wrong).most_common()),
            )
        return figures

    def calibration_error(self) -> float | None:
        if self.predicted is None or not self.is_known.any():
            return None
        confidence, is_right = self.confidence[self.is_known], self.is_right[self.is_known]
        bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
        return float(np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins))


def evaluate(
    source: Given,
    model: Place,
    *,
    version: int | None = None,
    against: int | None = None,
    false_alarm_rate: float | None = None,
    device: DeviceChoice = "auto",
) -> Evaluation:
    """Measure a version on labelled samples: on the source's test split, if it has one.

    Parameters
    ----------
    source : labelled images or embeddings, which may include classes that the model lacks.
    model : the model's folder, or its URI.
    version : by default, the current one.
    against : another version, to measure on the same samples.
    false_alarm_rate, device : as for `predict`.

    Examples
    --------
    >>> result = couq_dist.evaluate("checked", "model", version=3, against=2)  # doctest: +SKIP
    >>> if not result.fell:  # doctest: +SKIP
    ...     couq_dist.restore("model", 3)
    """
    numbers = [version] if against is None else [version, against]
    judge, *others = [Judge(model, number, false_alarm_rate, device) for number in numbers]
    samples = _read(source, judge.model)
    evaluation, marks = _measure(judge, samples, ModelFolder(model))
    for other in others:
        if other.model.space != judge.model.space:
            ids, samples = samples.pool.ids, _read(source, other.model)
            if samples.pool.ids != ids:
                origin = samples.pool.origin
                raise UserError(f"The two versions do not read the same samples in {origin}.")
        earlier, earlier_marks = _measure(other, samples, ModelFolder(model))
        fell = paired(marks.names, marks.codes, earlier_marks.is_right, marks.is_right).fell
        evaluation = replace(evaluation, against=earlier, fell=fell)
    return evaluation


def _read(source: Given, model: Model) -> Labelled:
    splits = read_labelled(source, model.backend.device, model)
    if len(splits.test):
        log.info("Evaluating on the source's own %d held-out samples.", len(splits.test))
    return splits.test if len(splits.test) else splits.train


def _measure(judge: Judge, samples: Labelled, folder: ModelFolder) -> tuple[Evaluation, Marks]:
    marks = Marks.of(judge.model, samples, judge.threshold)
    classes = marks.by_class()
    scored = [own for own in classes.values() if own.accuracy is not None]
    learnt = Ledger.read(folder, judge.version).keys
    evaluation = Evaluation(
        version=judge.version,
        samples=len(samples),
        copies=int(np.isin(samples.pool.keys, learnt).sum()),
        accuracy=_mean([own.accuracy for own in scored]),
        known_accuracy=_mean([own.accuracy for own in scored if own.is_known]),
        calibration_error=marks.calibration_error(),
        false_alarm_rate=_mean(marks.is_novel[marks.is_known]),
        caught=_mean(marks.is_novel[~marks.is_known]),
        threshold=float(judge.threshold) if np.isfinite(judge.threshold) else None,
        classes=classes,
    )
    return evaluation, marks


def _mean(values: "list[float | None] | Flags") -> float | None:
    return float(np.mean(np.asarray(values))) if len(values) else None
