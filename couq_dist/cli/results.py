"""`couq results`: a run's results so far."""

import json
import sys
from enum import StrEnum
from typing import Annotated

import typer

from couq_dist.cli import filters
from couq_dist.errors import UserError


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


class Per(StrEnum):
    trial = "trial"
    task = "task"
    iteration = "iteration"


def results(
    run: Annotated[str, typer.Argument(help="A sweep's output folder or URI, or a job's id.")],
    format: Annotated[
        Format, typer.Option(help="A leaderboard, or one CSV row or JSON object a trial.")
    ] = Format.table,
    group_by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="Average over all else, as in dataset,method."),
    ] = None,
    per: Annotated[Per | None, typer.Option(help="One row for each, with no averaging.")] = None,
    address: Annotated[
        str | None, typer.Option(metavar="URL", help="Ask this cluster's dashboard for job RUN.")
    ] = None,
    dataset: filters.Datasets = None,
    backbone: filters.Backbones = None,
    method: filters.Methods = None,
    budget: filters.Budgets = None,
    increment: filters.Increments = None,
    seed: filters.Seeds = None,
    status: filters.Statuses = None,
) -> None:
    """Show the results of a sweep, also while it runs."""
    from couq_dist.io.csv import csv_text
    from couq_dist.io.text import rows_text
    from couq_dist.results.leaderboard import SETTING, leaderboard, leaderboard_columns, select
    from couq_dist.results.run import Results
    from couq_dist.results.store import SCHEMAS, Level
    from couq_dist.results.text import leaderboard_text

    if per and group_by:
        raise UserError("--per lists rows and --group-by averages them. Give one of the two.")
    chosen = filters.given(
        dataset=dataset,
        backbone=backbone,
        method=method,
        budget=budget,
        increment=increment,
        seed=seed,
        status=status,
    )
    by = list(dict.fromkeys(name.strip() for names in group_by or [] for name in names.split(",")))
    level: Level = (
        "tasks" if per is Per.task else "iterations" if per is Per.iteration else "trials"
    )

    if address is None:
        rows = Results(run, **chosen).rows(level)
    elif level == "trials":
        from couq_dist.engine.jobs.client import Cluster

        rows = select(Cluster(address).results(run), chosen)
    else:
        raise UserError(f"A dashboard has no row for each {per}. Give the sweep's output as RUN.")

    if format is Format.table and not per:
        sys.stdout.write(leaderboard_text(rows, by or SETTING))
        return
    columns = leaderboard_columns(by) if by else SCHEMAS[level].names
    rows = leaderboard(rows, by) if by else rows
    if format is Format.json:
        print(json.dumps(rows, indent=1))
    elif format is Format.csv:
        sys.stdout.write(csv_text(rows, columns))
    else:
        sys.stdout.write(rows_text(rows, [column for column in columns if column != "key"]))
