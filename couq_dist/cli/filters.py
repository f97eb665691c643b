"""The options that choose runs and trials, for `couq results` and `couq report`."""

from typing import Annotated, Any

import typer

import couq_dist

ThroughDashboard = Annotated[
    str | None, typer.Option(metavar="URL", help="Read RUN through this dashboard.")
]


def fetched(runs: list[str], address: str | None) -> list[str]:
    return [str(couq_dist.Cluster(address).fetch(run)) for run in runs] if address else runs


def _only(kind: Any, what: str) -> Any:
    option = typer.Option(
        help=f"Only this {what}.", rich_help_panel="Filters (each may be repeated)"
    )
    return Annotated[list[kind] | None, option]


FILTERS = {
    "dataset": _only(str, "data set"),
    "backbone": _only(str, "backbone"),
    "method": _only(str, "method, by its label"),
    "budget": _only(float, "budget, as a fraction: 0.0125"),
    "increment": _only(int, "increment"),
    "seed": _only(int, "seed"),
    "status": _only(str, "status: done, failed or pending"),
}
