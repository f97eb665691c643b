"""COUQ (Uncertainty Quantification in Continual Open-World Learning, arXiv 2412.16409).

S⁰(u) = min_j FRE_j(u) over the old classes. Each iteration labels and pseudo-labels a little of
the pool, refits the mapper and the new classes' subspaces, and scores again by
Sⁱ(u) = S⁰(u) / FRE_m(u), where m is the new class that the mapper gives u.
"""

import math
from abc import abstractmethod
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from couq_dist.compute.backend import Array, Floats, Ints, to_host
from couq_dist.compute.kmeans import Clustering
from couq_dist.compute.linear import LinearLayer, balanced_weights, fit_linear_layer, rows_by_label
from couq_dist.methods.parts.elemental import ClassModels, ElementalSettings, validation_samples
from couq_dist.methods.parts.grouping import find_groups, unused_group_labels
from couq_dist.methods.parts.labels import NO_ROWS, PoolLabels, Rounds
from couq_dist.methods.parts.queries import QUERIES, Candidates, Query, highest, spread
from couq_dist.methods.parts.settings import Settings
from couq_dist.methods.replay import ReplayLearner, ReplaySettings


class IterativeSettings(ReplaySettings, ElementalSettings):
    iterations: int = Field(default=10, ge=1)
    sigmas: float = Field(default=1.65, ge=0)  # 5% of a normal distribution lies above
    pseudo_share: float = Field(default=0.2, gt=0, le=1)


class IterativeLearner(ReplayLearner):
    """The loop that both forms of COUQ share. They differ in the mapper, and in asking."""

    settings: IterativeSettings
    detects = True
    start_settings = (*ReplaySettings.model_fields, *ElementalSettings.model_fields)
    kept: ClassVar[tuple[str, ...]] = ("models", "new_classes")
    task_threshold: float

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.models = ClassModels(self.settings, self.fitter)
        self.new_classes = NO_ROWS

    @abstractmethod
    def iterate(
        self, iteration: int, pool: Array, known: PoolLabels, scores: Floats, budget: int
    ) -> Rounds:
        """Add labels to `known`, and refit the mapper and `new_classes`."""

    @abstractmethod
    def map(self, features: Array) -> Ints:
        """Each sample's place in `new_classes`."""

    def learn_start(self, features: Array, labels: Ints) -> None:
        self.replay(features, labels, self.models.start(features, labels, self.rng))

    def learn_task(self, pool: Array, budget: int) -> Rounds:
        self.models.begin_task()
        self.new_classes = NO_ROWS
        known, validation = PoolLabels(len(pool)), validation_samples(self.memory)
        scores = pool_error = self.models.old_error(pool)
        validation_error = self.models.old_error(validation)
        self._set_threshold(validation_error)
        for iteration in range(self.settings.iterations):
            open_before = len(known.open_rows)
            yield from self.iterate(iteration, pool, known, scores, budget)
            novel = self.novel_rows(known)
            self.models.fit_new(pool[novel], known.labels[novel])
            scores = self._score(pool, pool_error)
            self._set_threshold(self._score(validation, validation_error))
            self.progress = known.progress(scores, self.task_threshold)
            if len(known.open_rows) == open_before and known.asked.sum() >= budget:
                break
        held_out = np.zeros(len(pool), bool)
        held_out[novel] = self.models.settle(pool[novel], known.labels[novel], self.rng)
        rows = known.labelled_rows
        self.replay(pool[rows], known.labels[rows], held_out[rows])

    def novel_rows(self, known: PoolLabels) -> Ints:
        rows = known.labelled_rows
        return rows[~np.isin(known.labels[rows], self.head.classes)]

    def confident_rows(self, pool: Array, known: PoolLabels, scores: Floats) -> Ints:
        """The top share of the open rows above the threshold in each mapped class."""
        above = known.open_rows[scores[known.open_rows] > self.task_threshold]
        mapped = self.map(pool[above]) if len(self.new_classes) else np.zeros(len(above), np.int64)
        chosen = [
            highest(scores[above], own, math.ceil(self.settings.pseudo_share * len(own)))
            for own in rows_by_label(mapped).values()
        ]
        return above[np.concatenate([NO_ROWS, *chosen])]

    def _set_threshold(self, validation_scores: Floats) -> None:
        spread = self.settings.sigmas * validation_scores.std()
        self.task_threshold = float(validation_scores.mean() + spread)

    def _score(self, features: Array, old_error: Floats) -> Floats:
        if len(self.new_classes) == 0:
            return old_error
        return self.models.ratio(features, old_error, self.map(features))

    def task_score(self, features: Array) -> Floats:
        return self._score(features, self.models.old_error(features))

    def novelty(self, features: Array) -> Floats:
        return self.models.known_error(features)

    def known_novelties(self) -> Floats:
        return self.memory.score_held_out(self.novelty)


class CouqSettings(IterativeSettings):
    query: Query = "ambiguous"
    query_rounds: int = Field(default=5, ge=1)
    mapper_steps: int = Field(default=8, ge=1)
    pseudo_labels: Literal["predicted", "none", "ground_truth"] = "predicted"

    @property
    def upper_bound(self) -> bool:
        return self.pseudo_labels == "ground_truth"


class Couq(IterativeLearner):
    """With active labels, and one linear layer as the mapper."""

    settings: CouqSettings
    settings_model: ClassVar[type[Settings]] = CouqSettings
    kept = ("mapper_centre", "mapper_weights")

    def iterate(
        self, iteration: int, pool: Array, known: PoolLabels, scores: Floats, budget: int
    ) -> Rounds:
        counts = spread(budget, min(self.settings.query_rounds, self.settings.iterations))
        count = counts[iteration] if iteration < len(counts) else 0
        rows = self._queries(pool, known, scores, count) if count else NO_ROWS
        if self.settings.pseudo_labels == "ground_truth":
            rows = np.union1d(rows, self.confident_rows(pool, known, scores))
        yield from known.ask(rows)
        self._fit_mapper(pool, known)
        if self.settings.pseudo_labels == "predicted" and len(self.new_classes):
            # Earlier pseudo-labels are mapped again: their class may only now have been named.
            rows = np.union1d(known.pseudo_rows, self.confident_rows(pool, known, scores))
            known.labels[rows] = self.new_classes[self.map(pool[rows])]

    def _queries(self, pool: Array, known: PoolLabels, scores: Floats, count: int) -> Ints:
        mapper = (lambda rows: self.map(pool[rows])) if len(self.new_classes) else None
        candidates = Candidates(pool, known, scores, self.rng, self.task_threshold, mapper)
        return QUERIES[self.settings.query](candidates, count)

    def _fit_mapper(self, pool: Array, known: PoolLabels) -> None:
        rows = self.novel_rows(known)
        self.new_classes, codes = np.unique(known.labels[rows], return_inverse=True)
        if len(rows):
            # A class's few answers weigh as much as all its pseudo-labels.
            weights = balanced_weights(2 * codes + known.asked[rows])
            # Trained to the end, the layer would learn its own wrong pseudo-labels by heart.
            layer = fit_linear_layer(pool[rows], codes, weights, self.settings.mapper_steps)
            self.mapper_centre, self.mapper_weights = layer

    def map(self, features: Array) -> Ints:
        logits = LinearLayer(self.mapper_centre, self.mapper_weights).logits(features)
        return to_host(logits.argmax(axis=1))


class UnsupervisedSettings(IterativeSettings):
    clusters: int | None = Field(default=None, ge=1)


class CouqUnsupervised(IterativeLearner):
    """Without labels, and with K-means over the confident samples as the mapper."""

    settings: UnsupervisedSettings
    settings_model = UnsupervisedSettings
    uses_budget = False
    discovers = True
    kept = ("centres",)

    def iterate(
        self, iteration: int, pool: Array, known: PoolLabels, scores: Floats, budget: int
    ) -> Rounds:
        yield NO_ROWS
        rows = np.union1d(known.labelled_rows, self.confident_rows(pool, known, scores))
        if len(rows):
            clustering = find_groups(pool[rows], self.settings.clusters, self.fitter, self.rng)
            used, codes = np.unique(clustering.assign(pool[rows]), return_inverse=True)
            self.centres = clustering.centres[used]
            self.new_classes = unused_group_labels(self.head.classes, len(used))
            known.labels[rows] = self.new_classes[codes]

    def learn_task(self, pool: Array, budget: int) -> Rounds:
        return super().learn_task(pool, 0)

    def map(self, features: Array) -> Ints:
        return Clustering(self.centres).assign(features)
