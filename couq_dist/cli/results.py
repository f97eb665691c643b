"""`couq results`: a run's results so far."""

import json
import sys
from typing import Annotated, Literal, cast

import typer

import couq_dist
from couq_dist.cli.filters import FILTERS
from couq_dist.cli.options import given, shared
from couq_dist.errors import UserError


@shared(FILTERS)
def results(
    context: typer.Context,
    run: Annotated[str, typer.Argument(help="A sweep's output folder or URI, or a job's id.")],
    format: Annotated[
        Literal["table", "csv", "json"],
        typer.Option(help="A leaderboard, or one CSV row or JSON object a trial."),
    ] = "table",
    group_by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Average over all else, as in dataset,method."),
    ] = None,
    per: Annotated[
        Literal["trial", "task", "iteration"] | None,
        typer.Option(help="One row for each, with no averaging."),
    ] = None,
    address: Annotated[
        str | None, typer.Option(metavar="URL", help="Ask this cluster's dashboard for job RUN.")
    ] = None,
) -> None:
    """Show the results of a sweep, also while it runs."""
    from couq_dist.io.csv import csv_text
    from couq_dist.io.text import rows_text
    from couq_dist.results.leaderboard import SETTING, leaderboard, leaderboard_columns, select
    from couq_dist.results.store import SCHEMAS, Level
    from couq_dist.results.text import leaderboard_text

    if per and group_by:
        raise UserError("--per lists rows and --group-by averages them. Give one of the two.")
    chosen = given(context, FILTERS)
    by = list(dict.fromkeys(name.strip() for names in group_by or [] for name in names.split(",")))
    level = cast(Level, f"{per or 'trial'}s")

    if address is None:
        rows = couq_dist.Results(run, **chosen).rows(level)
    elif level == "trials":
        rows = select(couq_dist.Cluster(address).results(run), chosen)
    else:
        raise UserError(f"A dashboard has no row for each {per}. Give the sweep's output as RUN.")

    if format == "table" and not per:
        sys.stdout.write(leaderboard_text(rows, by or SETTING))
        return
    columns = leaderboard_columns(by) if by else SCHEMAS[level].names
    rows = leaderboard(rows, by) if by else rows
    if format == "json":
        print(json.dumps(rows, indent=1))
    elif format == "csv":
        sys.stdout.write(csv_text(rows, columns))
    else:
        sys.stdout.write(rows_text(rows, [column for column in columns if column != "key"]))
