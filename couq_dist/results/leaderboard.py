"""Choosing rows, and their mean and spread over seeds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from couq_dist.errors import UserError, suggest
from couq_dist.experiment.records import AXES
from couq_dist.results.store import Row

SETTING = tuple(axis for axis in AXES if axis != "seed")
STATUSES = ("done", "failed", "pending")
METRICS = (
    *("auroc", "accuracy", "false_alarm_rate", "detection_rate"),
    *("labels_used", "classes_found", "seconds"),
)


def distinct(rows: Iterable[Row], column: str) -> list[Any]:
    """A column's values, in the order in which they first appear."""
    return list(dict.fromkeys(row[column] for row in rows))


def grouped(rows: Iterable[Row], columns: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return dict(groups)


def select(trials: Sequence[Row], filters: Mapping[str, Any]) -> list[Row]:
    """The trials that have, in each column named, the value or one of the values given.

    A method that ignores the budget stands at every budget.
    """
    chosen = list(trials)
    for column, values in filters.items():
        _check_column(column, (*AXES, "status"), "filter")
        is_several = isinstance(values, Iterable) and not isinstance(values, str)
        wanted = list(values) if is_several else [values]
        known = STATUSES if column == "status" else distinct(trials, column)
        for value in wanted:
            if value not in known and not (column == "budget" and known == [None]):
                raise UserError(f"No trial has {column} {value!r}. {_offer(value, known)}")
        if column == "budget":
            wanted.append(None)
        chosen = [row for row in chosen if row[column] in wanted]
    return chosen


def leaderboard(trials: Sequence[Row], by: Sequence[str] = SETTING) -> list[Row]:
    """A row for each group of trials: counts by status, and each metric's mean and deviation.

    Groups keep the grid's order, but methods are ranked: by AUROC, and then by accuracy.
    """
    for column in by:
        _check_column(column, AXES, "group")
    board = []
    for place, group in grouped(trials, by).items():
        row: Row = dict(zip(by, place, strict=True))
        row |= {status: sum(trial["status"] == status for trial in group) for status in STATUSES}
        for metric in METRICS:
            values = [trial[metric] for trial in group if trial[metric] is not None]
            row[metric] = fmean(values) if values else None
            row[f"{metric}_std"] = stdev(values) if len(values) > 1 else None
        board.append(row)

    order = {column: distinct(trials, column) for column in by if column != "method"}
    if len(order.get("budget", [])) == 2 and None in order["budget"]:
        del order["budget"]  # one budget: rank the methods that ignore it among the others

    def rank(row: Row) -> list[float]:
        scores = [-(row[metric] or 0) for metric in ("auroc", "accuracy")]
        return [*(values.index(row[column]) for column, values in order.items()), *scores]

    return sorted(board, key=rank)


def leaderboard_columns(by: Sequence[str]) -> list[str]:
    return [*by, *STATUSES, *(name for metric in METRICS for name in (metric, f"{metric}_std"))]


def _check_column(column: str, known: Sequence[str], verb: str) -> None:
    if column not in known:
        raise UserError(f"Cannot {verb} by {column!r}. {suggest(column, known)}")


def _offer(value: object, known: Sequence[object]) -> str:
    names = [str(name) for name in known if name is not None]
    if not names:
        return "None has one."
    return suggest(value, names) if isinstance(value, str) else f"Choose from {', '.join(names)}."
