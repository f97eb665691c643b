"""`couq results`: a run's results so far."""

import json
import sys
from typing import Annotated, Any, Literal, cast

import typer

import couq_dist
from couq_dist.cli.filters import FILTERS, ThroughDashboard, fetched
from couq_dist.cli.options import given, say, shared
from couq_dist.errors import UserError

_TOO_WIDE = ("key", "asked", "class_accuracies", "confusions")  # for a terminal


@shared(FILTERS)
def results(
    context: typer.Context,
    runs: Annotated[
        list[str],
        typer.Argument(metavar="RUN...", help="Sweeps' output folders or URIs, or jobs' ids."),
    ],
    format: Annotated[
        Literal["table", "csv", "json"],
        typer.Option(help="A leaderboard, or one CSV row or JSON object a trial."),
    ] = "table",
    group_by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Average over all else, as in dataset,method."),
    ] = None,
    per: Annotated[
        Literal["trial", "task", "iteration", "class"] | None,
        typer.Option(help="One row for each, with no averaging."),
    ] = None,
    address: ThroughDashboard = None,
) -> None:
    """Show the results of a sweep, also while it runs."""
    from couq_dist.io.csv import csv_text
    from couq_dist.io.text import printable, rows_text
    from couq_dist.results.leaderboard import SETTING, leaderboard, leaderboard_columns
    from couq_dist.results.notices import notices
    from couq_dist.results.schemas import Level
    from couq_dist.results.text import leaderboard_text

    if per and group_by:
        raise UserError("--per lists rows and --group-by averages them. Give one of the two.")
    chosen = given(context, FILTERS)
    by = list(dict.fromkeys(name.strip() for names in group_by or [] for name in names.split(",")))
    level = cast(Level, "classes" if per == "class" else f"{per or 'trial'}s")

    manifest, found = couq_dist.Results(*fetched(runs, address), **chosen).snapshot([level])
    rows, columns = found[level], manifest.columns.schema(level).names
    remarks = notices(manifest, found["trials"], chosen)

    if format == "table" and not per:
        sys.stdout.write(leaderboard_text(rows, by or SETTING, remarks))
        return
    for remark in remarks:
        say(printable(remark))
    if by:
        rows, columns = leaderboard(rows, by), leaderboard_columns(rows, by)
    if format == "json":
        print(json.dumps(rows, indent=1))
    elif format == "csv":
        sys.stdout.write(csv_text(map(_lists_as_json, rows), columns))
    else:
        sys.stdout.write(rows_text(rows, [column for column in columns if column not in _TOO_WIDE]))


def _lists_as_json(row: dict[str, Any]) -> dict[str, Any]:
    return {
        k: json.dumps(v, ensure_ascii=False) if isinstance(v, list) else v for k, v in row.items()
    }
