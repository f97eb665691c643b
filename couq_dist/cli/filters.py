"""The options that choose trials, for `couq results` and `couq report`."""

from typing import Annotated, Any

import typer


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
