"""`couq sweep`"""

import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

import couq_dist
from couq_dist.cli.options import Overrides, RayAddress, on_ctrl_c, say


def sweep(
    config: Annotated[Path, typer.Argument(help="The sweep's YAML file.")],
    output: Annotated[
        str | None, typer.Option(metavar="DIR", help="A folder or URI for the results.")
    ] = None,
    address: RayAddress = None,
    overrides: Overrides = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the grid and list it, and run nothing.")
    ] = False,
    in_process: Annotated[
        bool,
        typer.Option("--in-process", help="Run trials one by one without Ray, for a debugger."),
    ] = False,
) -> None:
    """Extract what is missing, run the grid, and print the leaderboard."""
    options: dict[str, Any] = {"output": output, "address": address, "overrides": overrides or ()}
    if dry_run:
        print(couq_dist.plan_sweep(config, **options))
        return
    # Ray's warnings, and what a user's method prints, are no part of the leaderboard.
    with on_ctrl_c(), redirect_stdout(sys.stderr):
        results = couq_dist.sweep(config, in_process=in_process, **options)
    rows = results.rows()
    print(results.text(), end="")
    place = shlex.quote(str(results.store.location))
    say(f"Results are in {place}")
    if undone := [row for row in rows if row["status"] != "done"]:
        say(
            f"{len(undone)} of {len(rows)} trials did not finish, and the same command tries them "
            f"again. `couq results {place} --format json` has each error. The first:"
        )
        say(undone[0]["error"] or "Its result is not in that folder.")
        raise typer.Exit(1)
