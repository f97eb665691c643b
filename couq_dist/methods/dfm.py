"""DFM and incDFM, which detect novelty by treating all that is new in a task as one class."""

import math
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from couq_dist.compute.backend import Array, Floats, Ints
from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.elemental import ClassModels, ElementalSettings, validation_samples
from couq_dist.methods.parts.labels import NO_ROWS, SKIP, PoolLabels, Rounds
from couq_dist.methods.parts.queries import highest
from couq_dist.methods.parts.settings import Settings


class DfmSettings(ElementalSettings):
    percentile: float = Field(default=85, gt=0, lt=100)


class Dfm(Learner):
    """Scores by S⁰, and fits one subspace to all that lies above the threshold."""

    settings: DfmSettings
    settings_model: ClassVar[type[Settings]] = DfmSettings
    uses_budget = False
    classifies = False
    detects = True
    kept = ("models",)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.models = ClassModels(self.settings, self.fitter)

    def learn_start(self, features: Array, labels: Ints) -> None:
        self.memory.add(features, labels, self.rng, self.models.start(features, labels, self.rng))

    def learn_task(self, pool: Array, budget: int) -> Rounds:
        self.models.begin_task()
        known = PoolLabels(len(pool))
        yield from self.recruit(pool, known, SKIP - self.task)
        rows = known.labelled_rows
        held_out = self.models.settle(pool[rows], known.labels[rows], self.rng)
        self.memory.add(pool[rows], known.labels[rows], self.rng, held_out)

    def recruit(self, pool: Array, known: PoolLabels, group: int) -> Rounds:
        yield NO_ROWS
        scores = self.task_score(pool)
        self.task_threshold = self.threshold(self.task_score(validation_samples(self.memory)))
        known.labels[scores > self.task_threshold] = group
        self.progress = known.progress(scores, self.task_threshold)

    def threshold(self, validation_scores: Floats) -> float:
        return float(np.percentile(validation_scores, self.settings.percentile))

    def task_score(self, features: Array) -> Floats:
        return self.models.ratio(features, self.models.old_error(features))


class IncDfmSettings(DfmSettings):
    rounds: int = Field(default=10, ge=1)
    share: float = Field(default=0.15, gt=0, le=1)
    last_share: float = Field(default=0.85, ge=0, le=1)


class IncDfm(Dfm):
    """Recruits a little at a time, and scores by S⁰ over the FRE of the recruits' subspace."""

    settings: IncDfmSettings
    settings_model = IncDfmSettings

    def recruit(self, pool: Array, known: PoolLabels, group: int) -> Rounds:
        validation = validation_samples(self.memory)
        scores = pool_error = self.models.old_error(pool)
        validation_error = self.models.old_error(validation)
        self.task_threshold = self.threshold(validation_error)
        for share in [self.settings.share] * self.settings.rounds + [self.settings.last_share]:
            yield NO_ROWS
            above = known.open_rows[scores[known.open_rows] > self.task_threshold]
            known.labels[highest(scores, above, math.ceil(share * len(above)))] = group
            self.models.fit_new(pool[known.labelled_rows], known.labels[known.labelled_rows])
            scores = self.models.ratio(pool, pool_error)
            self.task_threshold = self.threshold(self.models.ratio(validation, validation_error))
            self.progress = known.progress(scores, self.task_threshold)
