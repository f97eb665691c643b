"""`couq report`: one HTML page, and its tables and figures as files."""

from typing import Annotated

import typer

import couq_dist
from couq_dist.cli.filters import FILTERS, ThroughDashboard, fetched
from couq_dist.cli.options import given, shared


@shared(FILTERS, without=["status"])
def report(
    context: typer.Context,
    runs: Annotated[list[str], typer.Argument(help="Sweeps' output folders or URIs.")],
    output: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where to write.", show_default="RUN/report")
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="METHOD",
            help="Take paired differences from this method.",
            show_default="couq, or the first",
        ),
    ] = None,
    figure_format: Annotated[str, typer.Option(metavar="pdf|png|svg", help="For figures.")] = "pdf",
    address: ThroughDashboard = None,
) -> None:
    """Write a report on sweeps, also while they run, and print the page's path."""
    runs, chosen = fetched(runs, address), given(context, FILTERS)
    page = couq_dist.write_report(
        runs, output, reference=reference, figure_format=figure_format, **chosen
    )
    print(page)
