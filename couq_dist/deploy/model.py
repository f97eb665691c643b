"""A learner whose classes have names, with the samples that it keeps and its calibration."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from couq_dist.compute.backend import Backend, Flags, Floats, Ints, blocks, to_host
from couq_dist.compute.linear import places_in, rows_by_label, softmax
from couq_dist.deploy.calibration import Calibration, calibrate, from_exemplars, refitter
from couq_dist.deploy.copies import distinct_examples, distinct_pool
from couq_dist.deploy.probabilities import class_shares
from couq_dist.deploy.reference import GroupNames, Origin, Reference
from couq_dist.deploy.space import FeatureSpace
from couq_dist.errors import UserError
from couq_dist.io.parquet import Vectors
from couq_dist.methods import Method
from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.labels import SKIP
from couq_dist.methods.saved import load_learner, save_learner

log = logging.getLogger(__name__)

FALSE_ALARM_RATE = 0.05
INTEGER = re.compile(r"0|-?[1-9][0-9]*")  # the name of a `numbered` model's class
_MOST_COUNTED = 50_000  # samples that estimate a batch's class shares


def check_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise UserError(f"The false-alarm rate is {rate}. Give a fraction, as 0.05 for 5%.")


class Example(NamedTuple):
    """A sample that shows a person what a class looks like."""

    id: str
    jpeg: bytes | None


class Judgement(NamedTuple):
    """A value for each sample. A method that only detects gives SKIP and NaN for the first two."""

    codes: Ints
    confidence: Floats
    novelty: Floats


@dataclass(frozen=True)
class Model:
    method: Method
    learner: Learner
    classes: tuple[str, ...]  # a class's place here is its code: its label for the learner
    space: FeatureSpace
    copy_radius: float  # samples within this cosine distance are near copies
    reference: Reference
    calibration: Calibration
    numbered: bool = False  # the names stand for integers that came from Python
    false_alarm_rate: float = FALSE_ALARM_RATE
    examples: Mapping[str, Sequence[Example]] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        method: Method,
        vectors: Vectors,
        names: Sequence[str],
        space: FeatureSpace,
        seed: int,
        backend: Backend,
        groups: GroupNames = None,
    ) -> Self:
        classes, codes = np.unique(np.array(names, dtype=object), return_inverse=True)
        learner = method.build(seed, backend)
        rows, copy_radius = distinct_examples(vectors, codes)
        _report_copies(len(codes), len(rows))
        learner.fit(backend.put(vectors[rows]), codes[rows])
        reference = Reference.empty(vectors.shape[1]).with_given(vectors, codes, groups)
        calibration = calibrate(method, learner, reference)
        return cls(method, learner, tuple(classes), space, copy_radius, reference, calibration)

    def added(self, vectors: Vectors, names: Sequence[str], groups: GroupNames = None) -> Self:
        """Fitted again, on the reference and these labelled samples."""
        classes = (*self.classes, *sorted(set(names) - set(self.classes)))
        codes = places_in(np.array(classes, dtype=object), np.array(names, dtype=object))
        reference = self.reference.with_given(vectors, codes, groups)
        return self._refitted(classes, self._with_revised_guesses(reference, vectors))

    def _with_revised_guesses(self, reference: Reference, added: Vectors) -> Reference:
        """Less the unnamed groups that labels fell in. Guesses that belong to a new class join it.

        Left as they were, they would outvote the labels.
        """
        if not (self.learner.classifies and reference.is_guess.any()):
            return reference
        is_dissolved = (reference.codes < 0) & np.isin(reference.codes, self.codes(added))
        reference = reference.take(~is_dissolved)
        is_open, codes = reference.is_guess & (reference.codes >= 0), reference.codes.copy()
        if is_open.any() and codes.max() >= len(self.classes):  # a class is new
            learner = refitter(self.method, self.learner, reference)(np.flatnonzero(~is_open))
            predicted = learner.predict(self.backend.put(reference.vectors[is_open]))
            codes[is_open] = np.where(predicted >= len(self.classes), predicted, codes[is_open])
        return reference._replace(codes=codes)

    def relabelled(self, changes: Mapping[str, str | None]) -> Self:
        """With classes renamed, merged into others, or removed (None)."""
        names = [changes.get(name, name) for name in self.classes]
        classes = tuple(dict.fromkeys(name for name in names if name is not None))
        if not classes:
            raise UserError("A model needs a class, and this would remove its last.")
        examples: dict[str, list[Example]] = {name: [] for name in classes}
        for old, name in zip(self.classes, names, strict=True):
            if name is not None:
                examples[name] += self.examples.get(old, ())
        renamed = replace(self, classes=classes, examples=examples)
        if len(classes) == len(self.classes):
            return renamed
        moved = np.array([SKIP if name is None else classes.index(name) for name in names])
        codes = self.reference.codes
        codes = np.where(codes < 0, codes, moved[np.maximum(codes, 0)])
        return renamed._refitted(classes, self.reference._replace(codes=codes).take(codes != SKIP))

    def distinct(self, pool: Vectors) -> tuple[Ints, Ints]:
        """The rows of a pool for a learner to see, and each row's place among them."""
        rows, places = distinct_pool(pool, self.copy_radius)
        _report_copies(len(pool), len(rows))
        return rows, places

    def fresh_learner(self) -> Learner:
        """A copy of the learner, to take through a task."""
        return load_learner(
            save_learner(self.method, self.learner), self.backend, method=self.method
        ).learner

    def adapted(
        self,
        learner: Learner,
        classes: Sequence[str],
        pool: Vectors,
        answers: Mapping[int, str | None],
        groups: GroupNames = None,
        places: Ints | None = None,
    ) -> Self:
        """With a learner that has ended a task. `places` are from `distinct`, if it saw those."""
        places = np.arange(len(pool)) if places is None else places
        if (
            learner.discovers
            and learner.uses_budget
            and not answers
            and not len(learner.progress.pseudo_rows)
        ):
            log.warning(
                "Nothing was learnt. Without a label, new classes cannot be told from known ones "
                "that have shifted. Give a budget."
            )
        codes = np.full(int(places.max()) + 1, SKIP)
        codes[learner.progress.pseudo_rows] = learner.progress.pseudo_labels
        codes, origins = codes[places], np.full(len(pool), Origin.PSEUDO)
        for row, name in answers.items():
            codes[row], origins[row] = SKIP if name is None else classes.index(name), Origin.GIVEN
        earlier = self.reference
        if learner.classifies and len(rows := np.flatnonzero(earlier.codes < 0)):
            # A learner may dissolve its unnamed groups, or give their codes to others.
            has_moved = (
                learner.predict(self.backend.put(earlier.vectors[rows])) != earlier.codes[rows]
            )
            earlier = earlier.take(np.delete(np.arange(len(earlier.codes)), rows[has_moved]))
        reference = earlier.extended(pool, codes, origins, groups, np.flatnonzero(codes != SKIP))
        return self._calibrated(learner, tuple(classes), reference)

    def _refitted(self, classes: tuple[str, ...], reference: Reference) -> Self:
        lost = np.setdiff1d(np.arange(len(classes)), reference.codes)
        if len(lost) and not len(self.learner.memory.labels):  # as one of format 1 may be
            raise UserError(
                f"The model keeps no sample of {classes[lost[0]]!r}, so this would lose it. "
                "Fit a new model on all the labels."
            )
        learner = refitter(self.method, self.learner, reference)(np.arange(len(reference.codes)))
        return self._calibrated(learner, classes, reference)

    def _calibrated(self, learner: Learner, classes: tuple[str, ...], reference: Reference) -> Self:
        calibration = calibrate(self.method, learner, reference)
        return replace(
            self, learner=learner, classes=classes, reference=reference, calibration=calibration
        )

    @classmethod
    def from_bytes(cls, content: bytes, backend: Backend, file: object = "The model") -> Self:
        method, learner, extra = load_learner(content, backend, file=file)
        classes, space = tuple(extra["classes"]), FeatureSpace.model_validate(extra["space"])
        numbered = extra["numbered"] and all(map(INTEGER.fullmatch, classes))
        if "reference.codes" in extra:
            reference = Reference._make(extra[f"reference.{name}"] for name in Reference._fields)
            calibration = Calibration._make(extra[f"calibration.{n}"] for n in Calibration._fields)
        else:
            reference, calibration = from_exemplars(method, learner)
        rate = extra.get("false_alarm_rate", FALSE_ALARM_RATE)
        return cls(
            method,
            learner,
            classes,
            space,
            extra["copy_radius"],
            reference,
            calibration,
            numbered,
            rate,
        )

    def to_bytes(self) -> bytes:
        """All but the examples."""
        extra = {
            "classes": list(self.classes),
            "space": self.space.model_dump(mode="json"),
            "copy_radius": self.copy_radius,
            "numbered": self.numbered,
            "false_alarm_rate": self.false_alarm_rate,
            **{f"reference.{name}": value for name, value in self.reference._asdict().items()},
            **{f"calibration.{name}": value for name, value in self.calibration._asdict().items()},
        }
        return save_learner(self.method, self.learner, extra)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies go through the saved form, so a copy and a reloaded model behave alike."""
        return self.from_bytes, (self.to_bytes(), self.backend), {"examples": self.examples}

    @property
    def backend(self) -> Backend:
        return self.learner.backend

    @property
    def codes_known(self) -> Ints:
        """The columns of `probabilities`: the unnamed groups, and then the classes."""
        return np.union1d(self.learner.classes, np.arange(len(self.classes)))

    def name_of(self, code: int) -> str:
        """Learners predict -2, -3, … for groups that nobody has named."""
        return self.classes[code] if code >= 0 else f"unnamed group {-1 - code}"

    def codes(self, vectors: Vectors) -> Ints:
        return self.learner.predict(self.backend.put(vectors))

    def predict(self, vectors: Vectors) -> list[str]:
        return [self.name_of(code) for code in self.codes(vectors).tolist()]

    def probabilities(self, vectors: Vectors) -> Floats:
        """(n, `codes_known`), supposing that each sample is of one of them."""
        classes, outputs = self.learner.outputs(self.backend.put(vectors))
        known = self.codes_known
        probabilities = np.zeros((len(vectors), len(known)), np.float32)
        logits = self.calibration.logits(classes, outputs)
        probabilities[:, np.searchsorted(known, classes)] = to_host(softmax(logits))
        return probabilities

    def judge(self, vectors: Vectors) -> Judgement:
        if not self.learner.classifies:
            count = len(vectors)
            return Judgement(np.full(count, SKIP), np.full(count, np.nan), self.novelty(vectors))
        parts = []
        for block in blocks(vectors, len(self.codes_known) + vectors.shape[1]):
            classes, outputs, novelty = self.learner.judge(self.backend.put(block))
            probabilities = to_host(softmax(self.calibration.logits(classes, outputs)))
            parts.append(
                (classes[probabilities.argmax(axis=1)], probabilities.max(axis=1), novelty)
            )
        return Judgement._make(map(np.concatenate, zip(*parts, strict=True)))

    def counts(self, vectors: Vectors) -> dict[str, float]:
        """How many of a batch are of each class, which is not how many are predicted so."""
        sample = np.random.default_rng(0).permutation(len(vectors))[:_MOST_COUNTED]
        counts = len(vectors) * class_shares(self.probabilities(vectors[sample]))
        return dict(zip(map(self.name_of, self.codes_known.tolist()), counts.tolist(), strict=True))

    def held_out_accuracy(self) -> dict[str, float]:
        """By class, on the samples that a person labelled, each judged by a fit without it."""
        codes, predicted = self.reference.codes, self.calibration.predicted
        judged = np.flatnonzero(self.reference.is_given & (predicted != SKIP))
        return {
            self.name_of(code): float(np.mean(predicted[judged[rows]] == code))
            for code, rows in rows_by_label(codes[judged]).items()
        }

    def novelty(self, vectors: Vectors) -> Floats:
        """How unlike all known classes each sample is."""
        return self.learner.novelty(self.backend.put(vectors))

    def threshold(self, false_alarm_rate: float | None = None) -> float:
        """The novelty that this share of the known classes' samples exceeds."""
        rate = self.false_alarm_rate if false_alarm_rate is None else false_alarm_rate
        check_rate(rate)
        return self.calibration.threshold(rate)

    def is_novel(self, vectors: Vectors, rate: float | None = None) -> Flags:
        return self.novelty(vectors) > self.threshold(rate)


def _report_copies(samples: int, distinct: int) -> None:
    if distinct < samples:
        log.info(f"{samples:,} samples count as {distinct:,}: the rest are near copies.")
