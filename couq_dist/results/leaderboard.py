"""Choosing rows, their mean and spread over seeds, and the ranking of methods."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from couq_dist.errors import UserError, suggest
from couq_dist.experiment.records import AXES
from couq_dist.results.schemas import Row

if TYPE_CHECKING:
    import pandas as pd

SETTING = tuple(axis for axis in AXES if axis != "seed")
STATUSES = ("done", "failed", "pending")


def distinct(rows: Iterable[Row], column: str) -> list[Any]:
    """A column's values, in the order in which they first appear."""
    return list(dict.fromkeys(row[column] for row in rows))


def grouped(rows: Iterable[Row], columns: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return dict(groups)


def listed(values: Any) -> list[Any]:
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def grid_columns(trials: Sequence[Row]) -> list[str]:
    """The axes, and the settings that the grid varies: all that stands before the status."""
    columns = list(trials[0]) if trials else [*AXES, "status"]
    return columns[: columns.index("status")]


def figure_columns(trials: Sequence[Row]) -> list[str]:
    """The measures and the totals."""
    others = {*grid_columns(trials), "status", "error", "key"}
    return [column for trial in trials[:1] for column in trial if column not in others]


def select(trials: Sequence[Row], filters: Mapping[str, Any]) -> list[Row]:
    """The trials that have, in each column named, the value or one of the values given.

    A method that ignores the budget stands at every budget.
    """
    chosen = list(trials)
    for column, values in filters.items():
        _check_column(column, [*grid_columns(trials), "status"], "filter")
        wanted = listed(values)
        known = STATUSES if column == "status" else distinct(trials, column)
        for value in wanted:
            if value not in known and not (column == "budget" and known == [None]):
                raise UserError(f"No trial has {column} {value!r}. {_offer(value, known)}")
        if column == "budget":
            wanted.append(None)
        chosen = [row for row in chosen if row[column] in wanted]
    return chosen


def leaderboard(trials: Sequence[Row], by: Sequence[str] = SETTING) -> list[Row]:
    """A row for each group of trials: counts by status, and each figure's mean and deviation.

    Groups keep the grid's order, but those that differ only in the method have a `rank`. It is
    taken on the `shared` trials that all of them have finished, by AUROC and then by accuracy.
    """
    for column in by:
        _check_column(column, grid_columns(trials), "group")
    if not trials:
        return []
    by, figures = list(by), figure_columns(trials)
    values = {column: distinct(trials, column) for column in (*AXES, *by)}
    frame = _coded_frame(trials, values)
    groups = frame.groupby(by)
    spreads = groups[figures].std().add_suffix("_std")
    board = groups[list(STATUSES)].sum().join([groups[figures].mean(), spreads])

    blocks = [column for column in by if column in AXES and column != "method"]
    done = frame.assign(at_budget=frame["budget"])[frame["done"]]
    budgets = values["budget"]
    if None in budgets and len(budgets) > 1 and ("budget" not in by or len(budgets) == 2):
        # Methods that ignore the budget rank among the others, unless budgets have blocks.
        blocks = [column for column in blocks if column != "budget"]
        given = [code for code, budget in enumerate(budgets) if budget is not None]
        everywhere = [given if budgets[code] is None else code for code in done["budget"]]
        done = done.assign(at_budget=everywhere).explode("at_budget", ignore_index=True)
    if blocks != by:
        board = board.join(_ranks(done, by, blocks))

    board = board.reset_index().reindex(columns=leaderboard_columns(trials, by))
    board = board.sort_values([*blocks, "rank"], kind="stable")
    board = board.astype({"rank": "Int64", "shared": "Int64"}).astype(object)
    rows = board.where(board.notna(), None).to_dict("records")
    return [{**row, **{column: values[column][row[column]] for column in by}} for row in rows]


def _coded_frame(trials: Sequence[Row], values: Mapping[str, list[Any]]) -> "pd.DataFrame":
    """Each of `values` as its place in that list, which keeps the grid's order and None."""
    import pandas as pd

    frame = pd.DataFrame(trials, columns=figure_columns(trials), dtype=float)
    for column, own in values.items():
        codes = {value: code for code, value in enumerate(own)}
        frame[column] = [codes[trial[column]] for trial in trials]
    for status in STATUSES:
        frame[status] = [trial["status"] == status for trial in trials]
    return frame


def _ranks(done: "pd.DataFrame", by: list[str], blocks: list[str]) -> "pd.DataFrame":
    """Each group's place within its block, on the streams and budgets that all there finished."""
    done = done.assign(
        group=done.groupby(by).ngroup(),
        block=done.groupby(blocks).ngroup() if blocks else 0,
        trial=done.groupby(["dataset", "backbone", "at_budget", "increment", "seed"]).ngroup(),
        finished=done.groupby(by)["done"].transform("size"),
    )
    rivals = done.groupby("block")["group"].transform("nunique")
    finishers = done.groupby(["block", "trial"])["group"].transform("nunique")
    scores = (
        done[finishers == rivals]
        .groupby(by)
        .agg(
            block=("block", "first"),
            shared=("trial", "nunique"),
            auroc=("auroc", "mean"),
            accuracy=("accuracy", "mean"),
            finished=("finished", "first"),
        )
    )
    scores = scores.sort_values(["auroc", "accuracy", "finished"], ascending=False)
    return scores.assign(rank=scores.groupby("block").cumcount() + 1)[["rank", "shared"]]


def leaderboard_columns(trials: Sequence[Row], by: Sequence[str]) -> list[str]:
    figures = (name for figure in figure_columns(trials) for name in (figure, f"{figure}_std"))
    return [*by, *STATUSES, "rank", "shared", *figures]


def _check_column(column: str, known: Sequence[str], verb: str) -> None:
    if column not in known:
        raise UserError(f"Cannot {verb} by {column!r}. {suggest(column, known)}")


def _offer(value: object, known: Sequence[object]) -> str:
    names = [str(name) for name in known if name is not None]
    if not names:
        return "None has one."
    return suggest(value, names) if isinstance(value, str) else f"Choose from {', '.join(names)}."
