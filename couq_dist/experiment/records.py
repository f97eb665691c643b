"""What a trial reports: a record an iteration, a record a task, and their summary."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

SCORE_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
AXES = ("dataset", "backbone", "method", "budget", "increment", "seed")


def budget_text(budget: float) -> str:
    return f"{budget:.0f} labels" if budget > 1 else f"{100 * budget:g}%"


@dataclass(frozen=True)
class Cell:
    """A trial's place in the grid. Cells that differ only in their names may share a key."""

    key: str
    dataset: str
    backbone: str | None  # None for embeddings of unknown origin
    method: str  # the label that tables show
    budget: float | None  # None where the method ignores it, and so runs once for all budgets
    increment: int
    seed: int
    setup: Mapping[str, Any] = field(default_factory=dict)  # resolved settings, as JSON


@dataclass(frozen=True)
class IterationRecord:
    """One round within a task, judged on the pool's hidden labels. Counts are the task's so far."""

    task: int
    iteration: int
    labels_used: int
    classes_found: int
    pseudo_labels: int
    pseudo_precision: float | None
    pool_auroc: float | None
    threshold: float | None
    old_scores: list[float] | None  # at SCORE_QUANTILES
    new_scores: list[float] | None
    seconds: float


@dataclass(frozen=True)
class TaskRecord:
    """One task, judged on test samples. Task 0 is the labelled start, and has no pool."""

    task: int
    classes_seen: int
    new_classes: int
    pool_size: int
    labels_allowed: int
    labels_used: int
    classes_found: int
    pseudo_labels: int
    pseudo_precision: float | None
    auroc: float | None
    accuracy: float | None
    false_alarm_rate: float | None
    detection_rate: float | None
    seconds: float


@dataclass(frozen=True)
class Summary:
    """A whole trial: the last task's accuracy, the means of the rates, the sums of the rest."""

    auroc: float | None
    accuracy: float | None
    false_alarm_rate: float | None
    detection_rate: float | None
    labels_used: int
    classes_found: int
    seconds: float


def _mean(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return fmean(present) if present else None


def summarise(tasks: Sequence[TaskRecord]) -> Summary:
    return Summary(
        auroc=_mean(task.auroc for task in tasks),
        accuracy=tasks[-1].accuracy if tasks else None,
        false_alarm_rate=_mean(task.false_alarm_rate for task in tasks),
        detection_rate=_mean(task.detection_rate for task in tasks),
        labels_used=sum(task.labels_used for task in tasks),
        classes_found=sum(task.classes_found for task in tasks),
        seconds=sum(task.seconds for task in tasks),
    )
