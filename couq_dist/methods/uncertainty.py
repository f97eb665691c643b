"""The paper's ER and PseudoER baselines: replay, with queries by the classifier's uncertainty."""

import math
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from array_api_compat import array_namespace
from pydantic import Field

from couq_dist.compute.backend import Array, Floats, Ints, to_host
from couq_dist.compute.linear import TINY, rows_by_label, softmax
from couq_dist.methods.parts.labels import PoolLabels, Rounds
from couq_dist.methods.parts.queries import QUERIES, Candidates, Query, highest, spread
from couq_dist.methods.parts.settings import Settings
from couq_dist.methods.replay import PerceptronSettings, ReplayLearner

if TYPE_CHECKING:
    from couq_dist.methods.parts.perceptron import Perceptron


def entropy(probabilities: Array) -> Array:
    xp = array_namespace(probabilities)
    nats = -xp.sum(probabilities * xp.log(probabilities + TINY), axis=1)
    return nats / math.log(max(probabilities.shape[1], 2))


def margin(probabilities: Array) -> Array:
    """1 − (p₁ − p₂), summed so that confident samples do not all round to zero."""
    xp = array_namespace(probabilities)
    others = xp.sort(probabilities, axis=1)[:, :-1]
    return xp.sum(others, axis=1) + xp.sum(others[:, -1:], axis=1)


def least_confidence(probabilities: Array) -> Array:
    """1 − p₁, as the sum of the others for the same reason."""
    xp = array_namespace(probabilities)
    return xp.sum(xp.sort(probabilities, axis=1)[:, :-1], axis=1)


MEASURES = {"entropy": entropy, "margin": margin, "softmax": least_confidence}


class UncertaintySettings(PerceptronSettings):
    measure: Literal["entropy", "margin", "softmax"] = "entropy"
    query: Query = "uncertain"
    query_rounds: int = Field(default=5, ge=1)


class UncertaintyReplay(ReplayLearner):
    head: "Perceptron"
    settings: UncertaintySettings
    settings_model: ClassVar[type[Settings]] = UncertaintySettings
    revision = 2
    detects = True

    def learn_task(self, pool: Array, budget: int) -> Rounds:
        known, old_classes = PoolLabels(len(pool)), self.head.classes
        counts = spread(budget, self.settings.query_rounds)
        self.task_threshold = 0.5  # every measure lies between 0 and 1
        scores, _ = self._judge(pool)
        for count in counts:
            candidates = Candidates(pool, known, scores, self.rng, self.task_threshold)
            yield from known.ask(QUERIES[self.settings.query](candidates, count))
            rows = known.labelled_rows
            samples = self.memory.joined(pool[rows], known.labels[rows])
            self.head.train(*samples, self.rng, share=1 / len(counts))
            scores, predicted = self._judge(pool)
            self.pseudo_label(known, scores, predicted, old_classes)
            self.progress = known.progress(scores, self.task_threshold)
        self.replay_pool(pool, known)

    def pseudo_label(self, known: PoolLabels, scores: Floats, predicted: Ints, old: Ints) -> None:
        """Plain replay learns from its queries alone."""

    def _judge(self, features: Array) -> tuple[Floats, Ints]:
        probabilities = softmax(self.head.outputs(features))
        scores = MEASURES[self.settings.measure](probabilities)
        return to_host(scores), self.head.classes[to_host(probabilities.argmax(axis=1))]

    def task_score(self, features: Array) -> Floats:
        return self._judge(features)[0]


class PseudoUncertaintySettings(UncertaintySettings):
    pseudo_share: float = Field(default=0.2, gt=0, le=1)


class PseudoUncertaintyReplay(UncertaintyReplay):
    settings: PseudoUncertaintySettings
    settings_model = PseudoUncertaintySettings

    def pseudo_label(self, known: PoolLabels, scores: Floats, predicted: Ints, old: Ints) -> None:
        """As COUQ does: the most confident share of the samples predicted as each new class."""
        rows = known.open_rows[~np.isin(predicted[known.open_rows], old)]
        for label, own in rows_by_label(predicted[rows]).items():
            count = math.ceil(self.settings.pseudo_share * len(own))
            known.labels[highest(-scores, rows[own], count)] = label
