"""`nearest_mean`: class means under one pooled covariance, self-trained on each pool."""

import math
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from pydantic import Field

from couq_dist.compute.backend import Array, Floats, Ints, to_host
from couq_dist.compute.linear import normalise, places_in, softmax
from couq_dist.compute.neighbours import nearest
from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.class_sizes import SizePrior
from couq_dist.methods.parts.grouping import find_groups, unused_group_labels
from couq_dist.methods.parts.labels import NO_ROWS, PoolLabels, Rounds
from couq_dist.methods.parts.queries import QUERIES, Candidates, Query, highest
from couq_dist.methods.parts.scores import lead
from couq_dist.methods.parts.settings import Settings
from couq_dist.methods.parts.space import Space


class NearestMeanSettings(Settings):
    whitening: float = Field(default=10.0, ge=0, le=100)
    query: Query = "kmeans"
    neighbours: int = Field(default=10, ge=1)
    steps: int = Field(default=10, ge=1)
    sharpness: float = Field(default=15.0, gt=0)
    clusters: int | None = Field(default=None, ge=1)
    far_share: float = Field(default=0.7, gt=0, le=1)
    even_classes: bool = False


class NearestMean(Learner):
    """The exemplars only calibrate the deployed novelty: nothing is learnt from them."""

    settings: NearestMeanSettings
    settings_model = NearestMeanSettings
    detects = True
    kept = ("space", "means", "owners", "new_classes")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.space = Space(self.settings.whitening)
        self.owners = self.new_classes = NO_ROWS

    def learn_start(self, features: Array, labels: Ints) -> None:
        self.means = features[:0]
        self._add_classes(features, labels)

    def learn_task(self, pool: Array, budget: int) -> Rounds:
        known, points = PoolLabels(len(pool)), self.space.embed(normalise(pool))
        old = self.space.embed(self.means)
        gaps = 1 - to_host(nearest(points, old, 1)[0][:, 0])
        candidates = Candidates(points, known, gaps, self.rng, exemplars=old)
        yield from known.ask(QUERIES[self.settings.query](candidates, budget))
        if budget == 0 and self.settings.clusters:
            classes, centres = self._groups(points, gaps)
        else:
            classes, centres = self._answered_classes(points, known)
        self.new_classes, self.task_threshold = NO_ROWS, 0.0
        if len(classes):
            self._self_train(points, old, classes, centres, known)
            rows = np.flatnonzero(np.isin(known.labels, classes))
            if len(rows):
                self.new_classes = np.unique(known.labels[rows])
                self._add_classes(pool[rows], known.labels[rows])
        self.progress = known.progress(gaps)

    def _groups(self, points: Array, gaps: Floats) -> tuple[Ints, Array]:
        """K-means on the share of the pool that lies farthest from the old means."""
        far = highest(gaps, np.arange(len(gaps)), math.ceil(self.settings.far_share * len(gaps)))
        centres = find_groups(points[far], self.settings.clusters, self.fitter, self.rng).centres
        return unused_group_labels(self.owners, len(centres)), centres

    def _answered_classes(self, points: Array, known: PoolLabels) -> tuple[Ints, Array]:
        """A new class starts at the mean of its answers' neighbours, as one sample is too noisy."""
        rows = known.labelled_rows[~np.isin(known.labels[known.labelled_rows], self.owners)]
        if len(rows) == 0:
            return NO_ROWS, None
        around = to_host(nearest(points[rows], points, self.settings.neighbours)[1])
        labels = known.labels[rows].repeat(around.shape[1])
        merged = WeightedSamples.of(points[around.ravel()], labels).class_means()
        return merged.labels, merged.features

    def _self_train(
        self, points: Array, old: Array, new: Ints, centres: Array, known: PoolLabels
    ) -> None:
        """Soft K-means in which the old means and the answers stay fixed."""
        xp, classes, answered = (
            array_namespace(points),
            np.append(self.owners, new),
            known.labelled_rows,
        )
        even = SizePrior(np.ones(len(classes)), len(old))
        shares_from = even.shares if self.settings.even_classes else softmax
        for _ in range(self.settings.steps):
            shares = shares_from(
                self.settings.sharpness * points @ xp.concat([old, normalise(centres)]).T
            )
            shares[answered] = 0
            shares[answered, places_in(classes, known.labels[answered])] = 1
            centres = shares[:, len(old) :].T @ points
        labels, rows = classes[to_host(shares.argmax(axis=1))], known.open_rows
        rows = rows[np.isin(labels[rows], new)]
        known.labels[rows] = labels[rows]

    def _add_classes(self, features: Array, labels: Ints) -> None:
        samples = WeightedSamples.of(normalise(features), labels)
        merged = samples.class_means()
        self.means = array_namespace(features).concat([self.means, merged.features])
        self.owners = np.concatenate([self.owners, merged.labels])
        self.space.observe(samples)
        self.space.centre_on(WeightedSamples.of(self.means, self.owners))
        self.memory.add(features, labels, self.rng)

    def outputs(self, features: Array) -> tuple[Ints, Array]:
        """The cosines to the means."""
        return self.owners, self.space.embed(normalise(features)) @ self.space.embed(self.means).T

    def predict(self, features: Array) -> Ints:
        return self.owners[to_host(self.outputs(features)[1].argmax(axis=1))]

    def task_score(self, features: Array) -> Floats:
        return lead(to_host(self.outputs(features)[1]), np.isin(self.owners, self.new_classes))

    def novelty(self, features: Array) -> Floats:
        return 1 - to_host(self.outputs(features)[1].max(axis=1))

    def known_novelties(self) -> Floats:
        return self.novelty(self.memory.features)
