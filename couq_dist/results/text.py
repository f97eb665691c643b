"""The leaderboard as text for a terminal."""

from collections.abc import Sequence

from couq_dist.experiment.measures import MEASURES
from couq_dist.experiment.records import TOTALS, budget_text
from couq_dist.io.text import MISSING, printable, table_text
from couq_dist.results.leaderboard import SETTING, distinct, figure_columns, leaderboard
from couq_dist.results.schemas import Row


def axis_text(axis: str, value: object) -> str:
    """A value of one of the grid's axes, as people read it."""
    if axis == "budget":
        return budget_text(value) if isinstance(value, int | float) else "any"
    return MISSING if value is None else printable(str(value))


def leaderboard_text(
    trials: Sequence[Row], by: Sequence[str] = SETTING, notices: Sequence[str] = ()
) -> str:
    """The leaderboard as a plain table. What all of its rows share stands once, above it."""
    board = leaderboard(trials, by)
    if not board:
        return "No trials to show.\n"
    shared = [axis for axis in by if axis != "method" and len(distinct(board, axis)) == 1]
    shown = [axis for axis in by if axis not in shared]
    heading = ", ".join(
        f"{axis} {axis_text(axis, board[0][axis])}" for axis in shared if board[0][axis] is not None
    )
    titles = {"unseen_auroc": "unseen AUROC", "auroc": "AUROC", "accuracy": "accuracy"}
    titles |= {own: own for own in figure_columns(trials) if own not in (*MEASURES, *TOTALS)}
    cells = [
        [
            *(axis_text(axis, row[axis]) for axis in shown),
            *(_percent(row[metric], row[f"{metric}_std"]) for metric in titles),
            _number(row["labels_used"], ".0f"),
            _number(row["seconds"], ".1f"),
            _count(row),
        ]
        for row in board
    ]
    table = table_text(
        shown, [*(f"{title} %" for title in titles.values()), "labels", "seconds", "trials"], cells
    )
    over = "seeds" if set(by) == set(SETTING) else "the trials of each row"
    lines = [heading, table, f"Mean ± standard deviation over {over}."]
    if any(row["done"] and row["rank"] is None for row in board) and "method" in by:
        lines.append("Methods that have no finished trial in common are not ranked.")
    if any(_is_ranked_on_fewer(row) for row in board):
        lines.append("Methods are ranked only on the trials that all of them have finished.")
    lines += map(printable, notices)
    if any(row["failed"] for row in board):
        lines.append("For the errors: couq results RUN --status failed --format json")
    return "\n".join(filter(None, lines)) + "\n"


def _is_ranked_on_fewer(row: Row) -> bool:
    return row["shared"] is not None and row["shared"] < row["done"]


def _number(value: float | None, style: str) -> str:
    return MISSING if value is None else format(value, style)


def _percent(mean: float | None, spread: float | None) -> str:
    if mean is None:
        return MISSING
    return f"{100 * mean:.1f}" + ("" if spread is None else f" ± {100 * spread:4.1f}")


def _count(row: Row) -> str:
    total = row["done"] + row["failed"] + row["pending"]
    count = str(total) if row["done"] == total else f"{row['done']} of {total}"
    if _is_ranked_on_fewer(row):
        count += f", ranked on {row['shared']}"
    return count + (f", {row['failed']} failed" if row["failed"] else "")
