"""Which classes went wrong: each one's accuracy by method, and one trial's confusions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean

from couq_dist.io.text import printable
from couq_dist.results.leaderboard import distinct, grouped
from couq_dist.results.report.sweep import PANEL, GridSlice, Sweep, panel_text
from couq_dist.results.schemas import Row


@dataclass(frozen=True)
class ClassTable:
    title: str
    setting: GridSlice
    methods: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]  # a class's name, and each method's accuracy


@dataclass(frozen=True)
class Confusions:
    names: Sequence[str]  # the classes in their order of arrival, then what else was predicted
    tasks: Sequence[int]  # the one that brought each class
    counts: Sequence[Sequence[tuple[int, int]]]  # each class's (predicted name's place, samples)


def class_tables(sweep: Sweep) -> list[ClassTable]:
    """The mean over seeds, for each data set and backbone at each setting."""
    return [
        _class_table(panel_text(*place), setting, rows, sweep.reference)
        for setting in sweep.settings
        for place, rows in grouped(setting.select(sweep.classes), PANEL).items()
    ]


def _class_table(title: str, setting: GridSlice, rows: Sequence[Row], reference: str) -> ClassTable:
    methods = sorted(distinct(rows, "method"), key=lambda method: method != reference)
    means = {
        place: 100 * fmean(row["accuracy"] for row in group)
        for place, group in grouped(rows, ["name", "method"]).items()
    }
    names = sorted(distinct(rows, "name"), key=lambda name: means.get((name, methods[0]), 0))
    table = [[printable(name), *(means.get((name, by)) for by in methods)] for name in names]
    return ClassTable(title, setting, list(map(printable, methods)), table)


def confusions(classes: Sequence[Row]) -> Confusions:
    """Of one trial's rows for its classes."""
    classes = sorted(classes, key=lambda row: row["task"])
    rows = [{miss["predicted"]: miss["count"] for miss in row["confusions"]} for row in classes]
    for row, counts in zip(classes, rows, strict=True):
        counts[row["name"]] = row["samples"] - sum(counts.values())
    names = dict.fromkeys([*distinct(classes, "name"), *chain(*rows)])
    places = {name: place for place, name in enumerate(names)}
    return Confusions(
        ["(unnamed group)" if name is None else printable(name) for name in names],
        [row["task"] for row in classes],
        [[(places[name], count) for name, count in counts.items() if count] for counts in rows],
    )
