"""What a report is about: a run's rows as of one moment, and the ways to slice them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from couq_dist.errors import UserError, suggest
from couq_dist.experiment.records import MeasureInfo
from couq_dist.io.text import printable
from couq_dist.results.leaderboard import distinct, grouped
from couq_dist.results.notices import notices
from couq_dist.results.report import paper
from couq_dist.results.run import Results
from couq_dist.results.schemas import Row
from couq_dist.results.text import axis_text

PANEL = ("dataset", "backbone")


@dataclass(frozen=True)
class Metric:
    column: str
    title: str
    unit: str
    meaning: str
    scale: int = 100

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title


_HEADLINES = ("unseen_auroc", "auroc", "accuracy")
_COUNTS = (
    Metric("classes_found", "Classes found", "", "New classes found in all tasks.", 1),
    Metric("labels_used", "Labels used", "", "Labels asked for in all tasks.", 1),
    Metric("seconds", "Time", "s", "One trial, on a machine that others may have shared.", 1),
)


@dataclass(frozen=True)
class GridSlice:
    """A budget and an increment at which methods are compared. None leaves that axis free."""

    budget: float | None = None
    increment: int | None = None

    def select(self, rows: Iterable[Row]) -> list[Row]:
        return [
            row
            for row in rows
            if (self.budget is None or row["budget"] in (None, self.budget))
            and (self.increment is None or row["increment"] == self.increment)
        ]

    @property
    def _parts(self) -> dict[str, str]:
        return {axis: axis_text(axis, at) for axis, at in vars(self).items() if at is not None}

    @property
    def text(self) -> str:
        return ", ".join(f"{axis} {value}" for axis, value in self._parts.items())

    def file_stem(self, name: str) -> str:
        parts = (f"{axis}-{value.removesuffix('%')}" for axis, value in self._parts.items())
        return "_".join([name, *parts])


class Sweep:
    def __init__(self, results: Results, reference: str | None = None) -> None:
        self.manifest, rows = results.snapshot(["tasks", "iterations", "classes"])
        self.trials, self.tasks, self.iterations = rows["trials"], rows["tasks"], rows["iterations"]
        self.classes = rows["classes"]
        self.notices = notices(self.manifest, self.trials, results.filters)
        self.details = {
            column: Metric(column, its.title, "%", _meaning(its))
            for column, its in self.manifest.measures.items()
        } | {metric.column: metric for metric in _COUNTS}
        self.scores = {column: self.details.pop(column) for column in _HEADLINES}
        if not self.trials:
            raise UserError("No trial passes all of the filters together. Drop one of them.")
        self.methods: list[str] = distinct(self.trials, "method")
        if reference is not None and reference not in self.methods:
            raise UserError(
                f"The reference {reference!r} is not among the report's methods. "
                + suggest(reference, self.methods)
            )
        self.reference = reference or default_reference(self.methods)
        self.budgets: list[float] = sorted({row["budget"] for row in self.trials} - {None})
        # Data sets that each have one increment of their own belong in one table.
        varied = len(grouped(self.trials, ["dataset", "increment"])) > len(
            distinct(self.trials, "dataset")
        )
        self.increments: list[int] = sorted(distinct(self.trials, "increment")) if varied else []

    @property
    def settings(self) -> list[GridSlice]:
        budgets: Sequence[float | None] = self.budgets or [None]
        increments: Sequence[int | None] = self.increments or [None]
        return [GridSlice(budget, increment) for budget in budgets for increment in increments]

    @cached_property
    def upper_bounds(self) -> set[str]:
        """The methods that took labels beyond a budget, and so do not compete."""
        return {
            task["method"]
            for task in self.tasks
            if task["task"] > 0
            and task["labels_used"] > (0 if task["budget"] is None else task["labels_allowed"])
        }

    @cached_property
    def protocols(self) -> dict[str, dict[str, Any]]:
        """For each data set shown."""
        protocols = {cell.dataset: cell.setup.get("protocol", {}) for cell in self.manifest.cells}
        return {name: protocols[name] for name in distinct(self.trials, "dataset")}

    def without_results(self, setting: GridSlice) -> list[str]:
        """The methods whose trials there have all failed, or are still to run."""
        methods = grouped(setting.select(self.trials), ["method"])
        return [method for (method,), trials in methods.items() if not is_done(trials)]


def _meaning(measure: MeasureInfo) -> str:
    when = {"mean": "mean over tasks", "last": "after the last task"}[measure.over_tasks]
    return f"{measure.meaning or measure.title}; {when}."


def is_done(trials: Iterable[Row]) -> bool:
    """Whether any of them is."""
    return any(trial["status"] == "done" for trial in trials)


def default_reference(methods: Sequence[str]) -> str:
    return "couq" if "couq" in methods else methods[0]


def backbone_text(backbone: str | None) -> str:
    return "" if backbone is None else paper.BACKBONES.get(backbone, printable(backbone))


def panel_text(dataset: str, backbone: str | None) -> str:
    return " · ".join(filter(None, [printable(dataset), backbone_text(backbone)]))


def by_seed(rows: Iterable[Row], metric: Metric) -> dict[int, float]:
    values = {row["seed"]: row[metric.column] for row in rows}
    return {seed: metric.scale * value for seed, value in values.items() if value is not None}
