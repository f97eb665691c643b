"""`propagation`: labels spread over a graph of the pool and the memory, and train a kernel head.

COUQ judges each sample alone. A pool also shows where it is dense and the memory is not.
"""

import math
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from pydantic import Field

from couq_dist.compute.backend import Array, Flags, Floats, Ints, blocks, to_host
from couq_dist.compute.coverage import Coverage, priority_sample
from couq_dist.compute.linear import TINY, normalise, rows_by_label
from couq_dist.compute.neighbours import nearest
from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.compute.ridge import kernel
from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.grouping import find_groups, unused_group_labels
from couq_dist.methods.parts.kernel_head import CENTRES, WHITENING, KernelHead, Space
from couq_dist.methods.parts.labels import NO_ROWS, SKIP, PoolLabels, Rounds
from couq_dist.methods.parts.pool_graph import PoolGraph
from couq_dist.methods.parts.prototype_memory import PrototypeMemory
from couq_dist.methods.parts.queries import highest, spread
from couq_dist.methods.parts.settings import Settings

_CANDIDATES = 600
_MOST_QUERIES_A_DRAW = 2000  # bounds the kernel among the candidates
_DISTANCE_WEIGHT = 0.25
_COVERAGE_SHARPNESS = 4.0
# A region is unknown if this share of it is as novel as this rate of the known samples.
_UNKNOWN_SHARE, _UNKNOWN_RATE = 0.6, 0.2
_WEIGHT_WHEN_SURE = 0.05  # of a candidate whose class the answers so far have settled
_WEIGHT_WHEN_DOUBTFUL = 0.01  # of a sample that is not pseudo-labelled; it still calibrates


class PropagationSettings(Settings):
    prototypes: bool = True
    whitening: float = Field(default=WHITENING, ge=0, le=100)
    centres: int = Field(default=CENTRES, ge=1)
    neighbours: int = Field(default=10, ge=1, le=100)
    expansion: float = Field(default=2.0, ge=0)
    novelty_power: float = Field(default=4.0, ge=0)
    query_rounds: int = Field(default=4, ge=1)
    head_advice: float = Field(default=5.0, ge=0)
    new_share: float = Field(default=0.9, ge=0, le=1)
    least_support: float = Field(default=0.25, ge=0, le=1)
    old_share: float = Field(default=0.7, ge=0, le=1)


class Propagation(Learner):
    settings: PropagationSettings
    settings_model = PropagationSettings
    revision = 5
    detects = discovers = True
    kept = ("head", "new_classes")
    unsaved = ("_detector",)
    memory: PrototypeMemory

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        settings = self.settings
        self.memory = PrototypeMemory(settings.buffer, settings.prototypes)
        self.head = KernelHead(Space(settings.whitening), min(settings.centres, settings.buffer))
        self.new_classes = NO_ROWS
        self._detector: tuple[KernelHead, Array] | None = None  # with the embedded prototypes

    def learn_start(self, features: Array, labels: Ints) -> None:
        self._learn(WeightedSamples(normalise(features), labels, np.ones(len(labels))))

    def learn_task(self, pool: Array, budget: int) -> Rounds:
        if budget and self.classes[0] < SKIP:
            # Groups without a name are forgotten, to be found again and named.
            self.memory.keep(np.flatnonzero(self.memory.labels >= 0))
            self._solve()
        unit, known = normalise(pool), PoolLabels(len(pool))
        graph, best_outputs = self._graph(unit)
        isolation = graph.isolation()
        looks_unknown = self._looks_unknown(pool, best_outputs)
        in_unknown_region = graph.share_nearby(looks_unknown.astype(float)) > _UNKNOWN_SHARE
        if budget:
            for share in spread(budget, math.ceil(budget / _MOST_QUERIES_A_DRAW)):
                yield from self._ask(graph, isolation, known, share)
        else:
            yield NO_ROWS
            self._seed_groups(graph, isolation, looks_unknown, in_unknown_region, known)
        labels = self._pseudo_label(graph, in_unknown_region, known)
        self.progress = known.progress(isolation)
        self.new_classes, self.task_threshold = np.setdiff1d(labels, [SKIP, *self.classes]), 0.0
        weights = np.where(known.labels == SKIP, _WEIGHT_WHEN_DOUBTFUL, 1)
        self._learn(WeightedSamples(unit, labels, weights).rows(np.flatnonzero(labels != SKIP)))

    def _graph(self, unit: Array) -> tuple[PoolGraph, Floats]:
        """The graph, and the head's best output for each row."""
        settings, exemplars = self.settings, self.memory.labels
        points = self.head.space.embed(array_namespace(unit).concat([self.memory.features, unit]))
        outputs = self.head.embedded_outputs(points[len(exemplars) :])
        advice = settings.head_advice * outputs
        graph = PoolGraph(points, exemplars, advice, settings.neighbours, settings.expansion)
        return graph, to_host(outputs.max(axis=1))

    def _looks_unknown(self, pool: Array, best_outputs: Floats) -> Flags:
        """By the head's own outputs, which cost little, unless it knows its exemplars by heart."""
        if len(self.memory.labels) < 2 * len(self.head.centres) or not self.memory.held_out.any():
            return self.novelty(pool) > self.novelty_threshold(_UNKNOWN_RATE)
        usual = self.memory.score_held_out(
            lambda rows: to_host(self.head.outputs(rows).max(axis=1))
        )
        return best_outputs < np.quantile(usual, _UNKNOWN_RATE)

    def _ask(self, graph: PoolGraph, isolation: Floats, known: PoolLabels, budget: int) -> Rounds:
        """Cover the isolated part of the pool; after the first round, its doubtful part."""
        weights = (isolation / (isolation.max() + TINY)) ** self.settings.novelty_power + 1e-6
        rows = known.open_rows
        drawn, factors = priority_sample(weights[rows], max(_CANDIDATES, 2 * budget), self.rng)
        rows = rows[drawn]
        weights, points = weights[rows] * factors, graph.smoothed(rows)
        coverage = Coverage(to_host(kernel(points, points, _COVERAGE_SHARPNESS)))
        for index, count in enumerate(spread(budget, self.settings.query_rounds)):
            doubt = np.ones(len(rows))
            if index:
                answered = known.labelled_rows
                shares = graph.classify(answered, known.labels[answered]).shares
                ranked = np.sort(to_host(shares[rows]), axis=1)
                doubt += _WEIGHT_WHEN_SURE - ranked[:, -1] + ranked[:, -2:-1].sum(axis=1)
            chosen = coverage.choose(weights * doubt, count, np.flatnonzero(known.asked[rows]))
            yield from known.ask(rows[chosen])
            self.progress = known.progress(isolation)

    def _seed_groups(
        self,
        graph: PoolGraph,
        isolation: Floats,
        unknown: Flags,
        in_unknown_region: Flags,
        known: PoolLabels,
    ) -> None:
        """Cluster the regions where most samples look unknown, and exemplars are out of reach."""
        # The fringe of a known class looks unknown too, but a walk from there meets exemplars.
        usual_escape = 1 if unknown.all() else np.median(1 - isolation[~unknown])
        is_remote = 1 - isolation < usual_escape / 2
        rows = np.flatnonzero(is_remote & in_unknown_region)
        if len(rows) > self.settings.neighbours:
            points = graph.smoothed(rows)
            groups = find_groups(points, None, self.fitter, self.rng).assign(points)
            known.labels[rows] = unused_group_labels(self.classes, groups.max() + 1)[groups]

    def _pseudo_label(self, graph: PoolGraph, in_unknown_region: Flags, known: PoolLabels) -> Ints:
        """Label the surest share of each class in `known`; return every row's likeliest label.

        Rows that hardly any label reaches get SKIP, as do an old class's in an unknown region.
        They may be of a class that no answer named, and must go on looking unknown.
        """
        answered = known.labelled_rows
        classes, shares, support = graph.classify(answered, known.labels[answered])
        labels, confidence = classes[to_host(shares.argmax(axis=1))], to_host(shares.max(axis=1))
        support = to_host(support)
        for label, rows in rows_by_label(labels).items():
            is_old = label in graph.old_classes
            # A new class has few seeds, so its support is far less even.
            least = self.settings.least_support / (1 if is_old else 5)
            reached = support[rows] >= least * max(np.quantile(support[rows], 0.75), TINY)
            reached &= ~(is_old & in_unknown_region[rows])
            reached |= known.labels[rows] != SKIP
            labels[rows[~reached]], rows = SKIP, rows[reached]
            share = self.settings.old_share if is_old else self.settings.new_share
            known.labels[highest(confidence, rows, math.ceil(share * len(rows)))] = label
        return labels

    def _learn(self, samples: WeightedSamples) -> None:
        self.memory.absorb(samples, self.head.space, self.rng)
        self._solve()

    def _solve(self) -> None:
        self.head.solve(self.memory.samples, self.rng)
        self._detector = None

    def predict(self, features: Array) -> Ints:
        return self.head.predict(features)

    def task_score(self, features: Array) -> Floats:
        return self._best_and_lead(features)[1]

    def assess(self, features: Array) -> tuple[Ints | None, Floats | None]:
        return self._best_and_lead(features)

    def _best_and_lead(self, features: Array) -> tuple[Ints, Floats]:
        """The best class, and the best new class's output less the best old one's."""
        is_new = np.isin(self.head.classes, self.new_classes)
        best, leads = [], []
        for block in blocks(features, self.width + len(is_new)):
            outputs = self.head.outputs(block)
            best_new = outputs[:, np.flatnonzero(is_new)].max(axis=1) if is_new.any() else 0
            leads.append(to_host(best_new - outputs[:, np.flatnonzero(~is_new)].max(axis=1)))
            best.append(to_host(outputs.argmax(axis=1)))
        return self.head.classes[np.concatenate(best)], np.concatenate(leads)

    def novelty(self, features: Array) -> Floats:
        """How far the best output falls short of 1, and the distance to the nearest prototype.

        The outputs are those of a second head, which has not seen the calibration exemplars.
        """
        space = self.head.space
        if self._detector is None:
            prototypes = self.memory.samples.rows(np.flatnonzero(~self.memory.held_out))
            self._detector = (
                KernelHead(space, self.head.centre_count),
                space.embed(prototypes.features),
            )
            self._detector[0].solve(prototypes, np.random.default_rng(self.seed))
        (detector, references), points = self._detector, space.embed(normalise(features))
        cosines, _ = nearest(points, references, 1)
        best = detector.embedded_outputs(points).max(axis=1)
        return to_host(1 - best + _DISTANCE_WEIGHT * (1 - cosines[:, 0]))

    def known_novelties(self) -> Floats:
        return self.memory.score_held_out(self.novelty)
