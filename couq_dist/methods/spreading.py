"""Active learning's usual pipeline: a query strategy, label spreading, and the kernel head.

It is `typiclust` and `maxherding`, which differ in the strategy.
"""

import math
from typing import Literal

import numpy as np
from array_api_compat import array_namespace
from pydantic import Field

from couq_dist.compute.backend import Array, Floats, Ints, like, to_host
from couq_dist.compute.graph import Graph
from couq_dist.compute.linear import TINY, balanced_weights, normalise, one_hot, rows_by_label
from couq_dist.methods.parts.heads import Head
from couq_dist.methods.parts.kernel_head import KernelHead
from couq_dist.methods.parts.labels import NO_ROWS, PoolLabels, Rounds
from couq_dist.methods.parts.queries import QUERIES, Candidates, Query, highest
from couq_dist.methods.parts.scores import lead
from couq_dist.methods.parts.space import Space
from couq_dist.methods.replay import MemorySettings, ReplayLearner


class SpreadingSettings(MemorySettings):
    memory: Literal["random", "prototypes"] = "prototypes"
    whitening: float = Field(default=2.0, ge=0, le=100)
    ridge: float = Field(default=0.5, gt=0)
    query: Query = "maxherding"
    neighbours: int = Field(default=10, ge=1, le=100)
    alpha: float = Field(default=0.8, gt=0, lt=1)
    new_share: float = Field(default=0.9, ge=0, le=1)
    old_share: float = Field(default=0.0, ge=0, le=1)

    def build_head(self) -> Head:
        return KernelHead(Space(self.whitening), ridge=self.ridge, buffer=self.buffer)


class Spreading(ReplayLearner):
    head: KernelHead
    settings: SpreadingSettings  # type: ignore[assignment]
    settings_model = SpreadingSettings
    start_settings = ("buffer", "memory", "whitening", "ridge")
    detects = True
    kept = ("new_classes",)

    def learn_start(self, features: Array, labels: Ints) -> None:
        self.new_classes = NO_ROWS
        self.replay(features, labels)

    def learn_task(self, pool: Array, budget: int) -> Rounds:
        known, embed = PoolLabels(len(pool)), self.head.space.embed
        points, exemplars = embed(normalise(pool)), embed(normalise(self.memory.features))
        doubts = 1 - to_host(self.head.regression(points).max(axis=1))
        candidates = Candidates(points, known, doubts, self.rng, exemplars=exemplars)
        yield from known.ask(QUERIES[self.settings.query](candidates, budget))
        self.new_classes = np.setdiff1d(known.labels[known.labelled_rows], self.classes)
        self._pseudo_label(array_namespace(pool).concat([exemplars, points]), known)
        self.progress, self.task_threshold = known.progress(), 0.0
        self.replay_pool(pool, known)

    def _pseudo_label(self, points: Array, known: PoolLabels) -> None:
        """Label spreading (Zhou et al., 2004) from the exemplars and answers, a class one mass."""
        settings, first, answered = self.settings, len(self.memory.labels), known.labelled_rows
        classes, codes = np.unique(
            np.concatenate([self.memory.labels, known.labels[answered]]), return_inverse=True
        )
        seeds = array_namespace(points).zeros((len(points), len(classes)), dtype=points.dtype)
        masses = like(points, balanced_weights(codes))[:, None]
        seeds[np.concatenate([np.arange(first), first + answered])] = masses * one_hot(
            codes, len(classes), points
        )
        graph = Graph(points, first, settings.neighbours)
        reach = to_host(graph.diffuse(seeds * graph.degrees**-0.5, settings.alpha)[first:])
        confidence, rows = reach.max(axis=1) / (reach.sum(axis=1) + TINY), known.open_rows
        for label, own in rows_by_label(classes[reach[rows].argmax(axis=1)]).items():
            share = settings.new_share if label in self.new_classes else settings.old_share
            known.labels[highest(confidence, rows[own], math.ceil(share * len(own)))] = label

    def task_score(self, features: Array) -> Floats:
        return lead(
            to_host(self.head.outputs(features)), np.isin(self.head.classes, self.new_classes)
        )

    def assess(self, features: Array) -> tuple[Ints | None, Floats | None]:
        outputs, classes = to_host(self.head.outputs(features)), self.head.classes
        return classes[outputs.argmax(axis=1)], lead(outputs, np.isin(classes, self.new_classes))
