"""What a trial reports: a record an iteration, a record a task, and their summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from types import SimpleNamespace
from typing import Any, Literal, TypedDict

SCORE_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
AXES = ("dataset", "backbone", "method", "budget", "increment", "seed")
TOTALS = ("labels_used", "classes_found", "seconds")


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
    varied: Mapping[str, Any] = field(default_factory=dict)  # those that are axes of the grid


@dataclass(frozen=True, kw_only=True)
class MeasureInfo:
    """What a run stores of a measure, so that its results can be read without the code."""

    title: str
    meaning: str = ""
    over_tasks: Literal["mean", "last"] = "last"
    higher_is_better: bool = True


class Confusion(TypedDict):
    predicted: str | None  # None for a group that was matched to no class
    count: int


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
class ClassRecord:
    """One class, judged on its test samples after the last task."""

    name: str
    task: int  # the one that brought it
    samples: int
    accuracy: float
    best_accuracy: float  # after any task
    confusions: list[Confusion]  # the largest first


@dataclass(frozen=True)
class TaskRecord:
    """One task, judged on test samples. Task 0 is the labelled start, and has no pool.

    Each of the `measures` is also an attribute: `record.accuracy`.
    """

    task: int
    classes_seen: int
    new_classes: int
    pool_size: int
    labels_allowed: int
    labels_used: int
    classes_found: int
    pseudo_labels: int
    pseudo_precision: float | None
    measures: dict[str, float | None]
    seconds: float
    classes: list[str] | None = None  # the names of the new classes
    class_accuracies: list[float] | None = None  # of all classes seen, in their order of arrival
    asked: list[str] | None = None  # ids, in the order of asking
    by_class: list[ClassRecord] | None = None  # after the last task

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["measures"][name]
        except KeyError:
            raise AttributeError(name) from None


class Summary(SimpleNamespace):
    """A whole trial: each measure as an attribute, and the `TOTALS` over its tasks."""


def summarise(tasks: Sequence[TaskRecord], measures: Mapping[str, MeasureInfo]) -> Summary:
    def over_tasks(name: str) -> float | None:
        counted = tasks[-1:] if measures[name].over_tasks == "last" else tasks
        values = [value for task in counted if (value := task.measures.get(name)) is not None]
        return fmean(values) if values else None

    totals = {name: sum(getattr(task, name) for task in tasks) for name in TOTALS}
    return Summary(**{name: over_tasks(name) for name in measures}, **totals)
