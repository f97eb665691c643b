"""One learner through one stream, a step at a time, with its evaluation."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from couq_dist.compute.backend import Array, Backend
from couq_dist.compute.fitter import Fitter
from couq_dist.experiment import evaluation
from couq_dist.experiment.measures import MEASURES, Measure, Outcome
from couq_dist.experiment.records import (
    ClassRecord,
    IterationRecord,
    Summary,
    TaskRecord,
    summarise,
)
from couq_dist.experiment.stream import Stream
from couq_dist.methods import Method
from couq_dist.methods.parts.labels import NO_ROWS
from couq_dist.methods.saved import load_learner, save_learner

REVISION = 4  # raise it when the protocol, the evaluation or shared mathematics change results


class Trial:
    """Answers the learner's questions from hidden labels, and tests it after each task."""

    def __init__(
        self,
        features: Array,
        stream: Stream,
        method: Method,
        budget: float | None,
        backend: Backend | None = None,
        fitter: Fitter | None = None,
        measures: Mapping[str, Measure] = MEASURES,
    ) -> None:
        self.stream, self.method, self.measures = stream, method, measures
        self.learner = method.build(stream.seed, backend, fitter)
        self.features = self.learner.backend.put(features)
        self.tasks: list[TaskRecord] = []
        self.iterations: list[IterationRecord] = []
        self._allowed = [0, *stream.labels_allowed((budget or 0) if method.uses_budget else 0)]
        self._steps = self._all_steps()

    @property
    def finished(self) -> bool:
        return len(self.tasks) == len(self.stream.tasks)

    @property
    def summary(self) -> Summary:
        return summarise(self.tasks, self.measures)

    def step(self) -> IterationRecord | TaskRecord:
        return next(self._steps)

    def run(self) -> Summary:
        while not self.finished:
            self.step()
        return self.summary

    def checkpoint(self) -> bytes:
        """The trial as it stands, right after a step that ended a task."""
        records = {
            "tasks": [asdict(record) for record in self.tasks],
            "iterations": [vars(record) for record in self.iterations],
        }
        return save_learner(self.method, self.learner, records)

    def restore(self, content: bytes) -> None:
        backend, fitter = self.learner.backend, self.learner.fitter
        _, self.learner, records = load_learner(content, backend, fitter, self.method)
        for record in records["tasks"]:
            record["by_class"] = record["by_class"] and [
                ClassRecord(**fields) for fields in record["by_class"]
            ]
        self.tasks = [TaskRecord(**record) for record in records["tasks"]]
        self.iterations = [IterationRecord(**record) for record in records["iterations"]]
        self._steps = self._all_steps()

    def start_identity(self) -> dict[str, Any]:
        """What task 0 depends on, beside the features: not the budget, nor the later pools."""
        return {
            "revision": REVISION,
            "samples": self.stream.start_key(),
            "seed": self.stream.seed,
            "method": self.method.start_identity(),
            "device": self.learner.backend.device,
            "library": self.learner.fitter.library,
        }

    def _all_steps(self) -> Iterator[IterationRecord | TaskRecord]:
        for index in range(len(self.tasks), len(self.stream.tasks)):
            yield from self._task_steps(index)

    def _task_steps(self, index: int) -> Iterator[IterationRecord | TaskRecord]:
        stream, learner, task = self.stream, self.learner, self.stream.tasks[index]
        began = time.perf_counter()
        unseen = evaluation.unseen_scores(learner, stream, self.features, index)
        if index == 0:
            learner.fit(stream.samples(self.features, task.rows, index), task.answers.copy())
        else:
            learner.begin_task(
                stream.samples(self.features, task.rows, index), self._allowed[index]
            )
        asked = NO_ROWS
        rounds: list[IterationRecord] = []
        while learner.in_task:
            rows = learner.ask()
            learner.tell(task.answers[rows])
            asked, seconds = np.concatenate([asked, rows]), time.perf_counter() - began
            rounds.append(
                evaluation.judge_round(stream, index, len(rounds), asked, learner.progress, seconds)
            )
            self.iterations.append(rounds[-1])
            yield rounds[-1]
            began = time.perf_counter()
        outcome = evaluation.judge_task(learner, stream, self.features, self.tasks, unseen)
        is_last = index == len(stream.tasks) - 1
        record = TaskRecord(
            task=index,
            classes_seen=len(outcome.class_tasks),
            new_classes=len(task.new_classes),
            pool_size=len(task.rows) if index else 0,
            labels_allowed=self._allowed[index],
            labels_used=len(asked),
            classes_found=rounds[-1].classes_found if rounds else 0,
            pseudo_labels=rounds[-1].pseudo_labels if rounds else 0,
            pseudo_precision=rounds[-1].pseudo_precision if rounds else None,
            measures=self._measured(outcome),
            classes=[stream.names[label] for label in task.new_classes],
            class_accuracies=outcome.class_accuracies[-1].tolist()
            if outcome.class_accuracies
            else None,
            asked=stream.ids(task.rows[asked]),
            by_class=evaluation.judge_classes(outcome, stream) if is_last else None,
            seconds=sum(record.seconds for record in rounds) + time.perf_counter() - began,
        )
        self.tasks.append(record)
        yield record

    def _measured(self, outcome: Outcome) -> dict[str, float | None]:
        values = {name: measure.function(outcome) for name, measure in self.measures.items()}
        return {name: None if value is None else float(value) for name, value in values.items()}
