"""One learner through one stream, a step at a time, with its evaluation."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from couq_dist.compute.backend import Array, Backend, Floats, Ints
from couq_dist.compute.fitter import Fitter
from couq_dist.experiment import measures
from couq_dist.experiment.records import (
    SCORE_QUANTILES,
    IterationRecord,
    Summary,
    TaskRecord,
    summarise,
)
from couq_dist.experiment.stream import Stream, Task
from couq_dist.methods import Method
from couq_dist.methods.saved import load_learner, save_learner

REVISION = 2  # raise it when the protocol, the evaluation or shared mathematics change results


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
    ) -> None:
        self.stream, self.method = stream, method
        self.learner = method.build(stream.seed, backend, fitter)
        self.features = self.learner.backend.put(features)
        self.tasks: list[TaskRecord] = []
        self.iterations: list[IterationRecord] = []
        self._allowed = [0, *stream.labels_allowed((budget or 0) if method.uses_budget else 0)]
        self._steps = self._all_steps()

    @property
    def finished(self) -> bool:
        return len(self.tasks) == len(self.stream.tasks)

    def step(self) -> IterationRecord | TaskRecord:
        return next(self._steps)

    def run(self) -> Summary:
        while not self.finished:
            self.step()
        return summarise(self.tasks)

    def checkpoint(self) -> bytes:
        """The trial as it stands, right after a step that ended a task."""
        records = {
            "tasks": [asdict(record) for record in self.tasks],
            "iterations": [asdict(record) for record in self.iterations],
        }
        return save_learner(self.method, self.learner, records)

    def restore(self, content: bytes) -> None:
        backend, fitter = self.learner.backend, self.learner.fitter
        _, self.learner, records = load_learner(content, backend, fitter, self.method)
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
            task, learner = self.stream.tasks[index], self.learner
            samples = self.stream.samples(self.features, task.rows, index)
            labels_used, seconds = 0, 0.0
            began = time.perf_counter()
            if index == 0:
                learner.fit(samples, task.answers.copy())
            else:
                learner.begin_task(samples, self._allowed[index])
            told: set[int] = set()
            rounds: list[IterationRecord] = []
            while learner.in_task:
                answers = task.answers[learner.ask()]
                learner.tell(answers)
                labels_used += len(answers)
                told.update(answers.tolist())
                rounds.append(self._judge_round(index, len(rounds), labels_used, told, began))
                self.iterations.append(rounds[-1])
                seconds += rounds[-1].seconds
                yield rounds[-1]
                began = time.perf_counter()
            del samples
            last = rounds[-1] if rounds else None
            self.tasks.append(
                TaskRecord(
                    task=index,
                    classes_seen=len(self.stream.classes_by(index)),
                    new_classes=len(task.new_classes),
                    pool_size=len(task.rows) if index else 0,
                    labels_allowed=self._allowed[index],
                    labels_used=labels_used,
                    classes_found=last.classes_found if last else 0,
                    pseudo_labels=last.pseudo_labels if last else 0,
                    pseudo_precision=last.pseudo_precision if last else None,
                    **self._test(index),
                    seconds=seconds + time.perf_counter() - began,
                )
            )
            yield self.tasks[-1]

    def _judge_round(
        self, index: int, iteration: int, labels_used: int, told: set[int], began: float
    ) -> IterationRecord:
        task, progress = self.stream.tasks[index], self.learner.progress
        truth = self.stream.labels[task.rows]
        is_new, scores = np.isin(truth, task.new_classes), progress.scores
        pseudo_truth = truth[progress.pseudo_rows]
        pseudo = measures.name_groups(progress.pseudo_labels, pseudo_truth, task.new_classes)
        return IterationRecord(
            task=index,
            iteration=iteration,
            labels_used=labels_used,
            classes_found=_classes_found(task, told, pseudo),
            pseudo_labels=len(pseudo),
            pseudo_precision=measures.share(pseudo == pseudo_truth),
            pool_auroc=None if scores is None else measures.auroc(scores, is_new),
            threshold=progress.threshold,
            old_scores=None if scores is None else _quantiles(scores[~is_new]),
            new_scores=None if scores is None else _quantiles(scores[is_new]),
            seconds=time.perf_counter() - began,
        )

    def _test(self, index: int) -> dict[str, Any]:
        rows, learner = self.stream.test_rows(index), self.learner
        samples, truth = self.stream.samples(self.features, rows, index), self.stream.labels[rows]
        found: dict[str, float | None]
        found = dict.fromkeys(("auroc", "accuracy", "false_alarm_rate", "detection_rate"))
        predicted, scores = learner.assess(samples)
        if predicted is not None:
            later = self.stream.classes_by(index)[len(self.stream.tasks[0].new_classes) :]
            unnamed = np.setdiff1d(later, learner.classes)
            if self.stream.protocol.matches_all_labels:
                unnamed = self.stream.classes_by(index)
                predicted = -2 - np.unique(predicted, return_inverse=True)[1]
            predicted = measures.name_groups(predicted, truth, unnamed)
            found["accuracy"] = measures.mean_class_accuracy(predicted, truth)
        if scores is not None and index > 0:
            if not np.isfinite(scores).all():
                raise ValueError(f"{self.method.name} gave a score that is not finite.")
            is_new = np.isin(truth, self.stream.tasks[index].new_classes)
            found["auroc"] = measures.auroc(scores, is_new)
            if learner.task_threshold is not None:
                flagged = scores > learner.task_threshold
                found["false_alarm_rate"] = measures.share(flagged[~is_new])
                found["detection_rate"] = measures.share(flagged[is_new])
        return found


def _classes_found(task: Task, told: set[int], pseudo_labels: Ints) -> int:
    """The task's new classes that an answer named, or that an unnamed group was matched to."""
    return int(np.isin(task.new_classes, [*told, *np.unique(pseudo_labels)]).sum())


def _quantiles(scores: Floats) -> list[float] | None:
    return np.quantile(np.sort(scores), SCORE_QUANTILES).tolist() if len(scores) else None
