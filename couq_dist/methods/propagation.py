"""`propagation`: labels spread over a graph of the pool and the memory, and train a kernel head.

COUQ judges each sample alone. A pool also shows where it is dense and the memory is not.
"""

import math
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from couq_dist.compute.backend import Array, Floats, Ints, blocks, to_host
from couq_dist.compute.linear import normalise
from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.errors import suggest
from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.covering import MOST_QUERIES, Covering
from couq_dist.methods.parts.detector import Detector, shortfall
from couq_dist.methods.parts.discovery import discover, variance_within
from couq_dist.methods.parts.grouping import unused_group_labels
from couq_dist.methods.parts.kernel_head import KernelHead
from couq_dist.methods.parts.labels import NO_ROWS, SKIP, PoolLabels, Progress, Rounds
from couq_dist.methods.parts.pool_classifier import (
    FROM_ANSWERS,
    FROM_GROUPS,
    SPREADING_ONLY,
    PoolClassifier,
)
from couq_dist.methods.parts.pool_graph import PoolGraph
from couq_dist.methods.parts.prototype_memory import PrototypeMemory
from couq_dist.methods.parts.pseudo_labels import pseudo_label, stays_unknown
from couq_dist.methods.parts.queries import QUERIES, Candidates, spread
from couq_dist.methods.parts.scores import lead
from couq_dist.methods.parts.settings import Settings
from couq_dist.methods.parts.shift import measure_shift, shared_displacement
from couq_dist.methods.parts.space import Space

_LEAST_DEVIATION = 0.01  # of the known samples' novelty, which may be all alike
_KNOWN_ESCAPE = 0.75  # with no held-out exemplar, rows of this relative escape stand in for them
_OWN_QUERY = "covering"


def _known_query(name: str) -> str:
    if name not in (names := [_OWN_QUERY, *QUERIES]):
        raise ValueError(f"there is no strategy {name!r}. {suggest(name, names)}")
    return name


class PropagationSettings(Settings):
    buffer: int = Field(default=2500, ge=0)
    prototypes: bool = True
    whitening: float = Field(default=1.0, ge=0, le=100)
    centres: int | None = Field(default=None, ge=1)
    ridge: float = Field(default=0.5, gt=0)
    neighbours: int = Field(default=10, ge=1, le=100)
    expansion: float = Field(default=2.0, ge=0)
    query: Annotated[str, AfterValidator(_known_query)] = _OWN_QUERY
    novelty_power: float = Field(default=4.0, ge=0)
    query_rounds: int = Field(default=4, ge=1)
    head_advice: float = Field(default=5.0, ge=0)
    mixture: bool = True
    new_share: float = Field(default=1.0, ge=0, le=1)
    old_share: float = Field(default=1.0, ge=0, le=1)
    least_support: float = Field(default=0.25, ge=0, le=1)
    new_classes: int | None = Field(default=None, ge=1)
    novelty_score: Literal["total", "distance"] = "total"

    @model_validator(mode="after")
    def _keeps_something(self) -> Self:
        if self.buffer < 2 and not self.prototypes:
            raise ValueError("so small a buffer keeps only class statistics. Set prototypes: true.")
        return self


class _Reading(NamedTuple):
    """What the learner makes of a pool before any answer."""

    unit: Array
    embedded: Array
    graph: PoolGraph
    classifier: PoolClassifier
    novelty: Floats  # of each row alone
    new_odds: Floats


class Propagation(Learner):
    settings_model = PropagationSettings
    settings: PropagationSettings
    revision = 8
    detects = discovers = True
    most_folds = 20
    kept = ("head", "start_classes", "new_classes", "detector")
    unsaved = ("_exemplars",)
    memory: PrototypeMemory

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        settings = self.settings
        self.memory = PrototypeMemory(settings.buffer, settings.prototypes)
        self.head = KernelHead(Space(settings.whitening), settings.centres, settings.ridge)
        self.start_classes: Ints | None = None
        self.new_classes = NO_ROWS
        self.detector = Detector(self.head, self.memory, self.seed)
        self._exemplars: WeightedSamples | None = None  # the memory, embedded

    def learn_start(self, features: Array, labels: Ints) -> None:
        self.start_classes = np.unique(labels)
        self.memory.absorb_labelled(features, labels, self.head.space, self.rng)
        self._solve()

    def learn_task(self, pool: Array, budget: int) -> Rounds:
        if budget and self.classes[0] < SKIP:
            # Groups without a name are forgotten, to be found again and named.
            self.memory.keep(np.flatnonzero(self.memory.labels >= 0))
            self._solve()
        settings, self.task_threshold = self.settings, 0.0
        reading, known = self._read(normalise(pool)), PoolLabels(len(pool))
        if budget:
            yield from self._ask(reading, known, budget)
            rows = known.labelled_rows
            labels, mixture = known.labels[rows], FROM_ANSWERS
        else:
            yield NO_ROWS
            if not settings.new_classes and self._is_shifted(reading.unit):
                # Without a label, whatever is learnt from such a pool may well be wrong.
                self.progress, self.new_classes = Progress(reading.new_odds, 0.0), NO_ROWS
                return
            rows, labels = self._discover(reading)
            mixture = FROM_GROUPS if len(rows) else FROM_ANSWERS
        mixture = mixture if settings.mixture else SPREADING_ONLY
        belief = reading.classifier.classify(rows, labels, mixture)
        unknown = stays_unknown(reading.graph, reading.new_odds, known, self.classes)
        shares = settings.old_share, settings.new_share
        weights = pseudo_label(belief, unknown, known, self.classes, shares, settings.least_support)
        self.progress = known.progress(reading.new_odds, threshold=0.0)
        self.new_classes = np.setdiff1d(known.labels, [SKIP, *self.classes])
        samples = WeightedSamples(reading.unit, known.labels, weights)
        del reading, belief  # several copies of the pool
        self._discount_shift(samples.features, known.labels)
        if len(rows := known.labelled_rows):
            self._learn(samples.rows(rows))

    def _read(self, unit: Array) -> _Reading:
        settings, points = self.settings, self.head.space.embed(unit)
        exemplars = self._exemplars or self.head.space.embedded(self.memory.samples)
        graph = PoolGraph(exemplars, points, settings.neighbours, settings.expansion)
        regression = self.head.regression(points)
        gaps, usual = shortfall(regression), shortfall(self.detector.unseen)
        if not len(usual):
            usual = gaps[graph.relative_escape() > _KNOWN_ESCAPE]
        odds = graph.new_odds((gaps - np.median(usual)) / max(usual.std(), _LEAST_DEVIATION))
        advice = settings.head_advice * regression
        classifier = PoolClassifier(graph, exemplars, points, advice, odds)
        return _Reading(unit, points, graph, classifier, self._novelty(points, regression), odds)

    def _ask(self, reading: _Reading, known: PoolLabels, budget: int) -> Rounds:
        settings, power = self.settings, self.settings.novelty_power
        coverings = math.ceil(budget / MOST_QUERIES)
        graph, blended = reading.graph, reading.graph.blended()
        for share in spread(budget, coverings):
            covering = Covering(
                graph, blended, reading.novelty, reading.new_odds, power, known, share, self.rng
            )
            # Each round spreads labels over the whole pool, so their number must not grow with it.
            for count in spread(share, math.ceil(settings.query_rounds / coverings)):
                if settings.query == _OWN_QUERY:
                    missed = np.isin(known.labels, self.classes).sum() / (known.asked.sum() + 1)
                    rows = covering.choose(count, self._doubt(reading, known), missed)
                else:
                    pool = Candidates(reading.unit, known, reading.new_odds, self.rng, threshold=0)
                    rows = QUERIES[settings.query](pool, count)
                yield from known.ask(rows)
                self.progress = known.progress(reading.new_odds, threshold=0.0)

    def _doubt(self, reading: _Reading, known: PoolLabels) -> Floats:
        """1 less the lead of each row's likeliest class. Before any answer, every row is open."""
        rows = known.labelled_rows
        if not len(rows):
            return np.ones(len(known.labels))
        shares = reading.classifier.classify(rows, known.labels[rows], SPREADING_ONLY).shares
        ranked = np.sort(to_host(shares), axis=1)
        return 1 - ranked[:, -1] + ranked[:, -2:-1].sum(axis=1)

    def _is_shifted(self, unit: Array) -> bool:
        memory = self.memory
        return measure_shift(self.head.space, memory.samples, memory.held_out_features, unit).found

    def _discover(self, reading: _Reading) -> tuple[Ints, Ints]:
        """The rows that look new, and unnamed labels for their groups."""
        count = self.settings.new_classes
        named = np.flatnonzero(self.memory.held_out & (self.memory.labels >= 0))
        embed, graph = self.head.space.embed, reading.graph
        variance = variance_within(embed(self.memory.features[named]), self.memory.labels[named])
        rows, groups = discover(
            reading.embedded, graph, reading.new_odds, count, variance, self.fitter, self.rng
        )
        return rows, unused_group_labels(self.classes, groups.max(initial=-1) + 1)[groups]

    def _discount_shift(self, unit: Array, labels: Ints) -> None:
        """If the old classes have moved, the head must not take that for a mark of the new ones."""
        rows = np.flatnonzero(np.isin(labels, self.classes))
        if 2 * len(rows) > len(labels):
            old = WeightedSamples.of(unit[rows], labels[rows])
            if (displacement := shared_displacement(self.memory.samples, old)) is not None:
                self.head.space.discount(displacement)

    def _learn(self, samples: WeightedSamples) -> None:
        self.memory.absorb(samples, self.head.space, self.rng)
        self._solve()

    def _solve(self) -> None:
        self._exemplars = self.head.space.embedded(self.memory.samples)
        self.detector.calibrate(self.head.solve(self._exemplars, self.rng, self.memory.held_out))
        if self.start_classes is not None:  # a pool's classes have spread by their guesses already
            self.head.raise_scarce(self.memory.samples, self.start_classes)

    def predict(self, features: Array) -> Ints:
        return self.head.predict(features)

    def outputs(self, features: Array) -> tuple[Ints, Array]:
        return self.head.classes, self.head.outputs(features)

    def task_score(self, features: Array) -> Floats:
        return self._best_and_lead(features)[1]

    def assess(self, features: Array) -> tuple[Ints | None, Floats | None]:
        return self._best_and_lead(features)

    def _best_and_lead(self, features: Array) -> tuple[Ints, Floats]:
        """The best class, and the best new class's output less the best old one's."""
        is_new = np.isin(self.head.classes, self.new_classes)
        best, leads = [], []
        for block in blocks(features, self.width + len(is_new)):
            outputs = to_host(self.head.outputs(block))
            leads.append(lead(outputs, is_new))
            best.append(outputs.argmax(axis=1))
        return self.head.classes[np.concatenate(best)], np.concatenate(leads)

    def novelty(self, features: Array) -> Floats:
        points = self.head.space.embed(normalise(features))
        return self._novelty(points, self.head.regression(points))

    def judge(self, features: Array) -> tuple[Ints, Array, Floats]:
        points = self.head.space.embed(normalise(features))
        regression, outputs = self.head.read(points)
        return self.head.classes, outputs, self._novelty(points, regression)

    def _novelty(self, points: Array, regression: Array) -> Floats:
        if self.settings.novelty_score == "distance":
            return self.detector.by_distance(points)
        return self.detector.by_total(regression)

    def known_novelties(self) -> Floats:
        """By the twin, which has learnt less than the head: `by_total` makes them a little high."""

        def by_twin(features: Array) -> Floats:
            points = self.head.space.embed(normalise(features))
            return self._novelty(points, self.detector.twin.regression(points))

        return self.memory.score_held_out(by_twin)
