"""`couq restore` and `prune`, and the options that choose a version."""

import shlex
from typing import Annotated

import typer

import couq_dist
from couq_dist.cli.options import ModelDir, say

Candidate = Annotated[
    bool, typer.Option("--candidate", help="Save the version without making it current.")
]
VersionNumber = Annotated[
    int | None, typer.Option("--version", metavar="N", help="By default, the current one.")
]


def say_if_candidate(model: str, number: int) -> None:
    from couq_dist.deploy.versions import ModelFolder

    if number != ModelFolder(model).find_current():
        say(f"To make it current: couq restore {number} --model {shlex.quote(model)}")


def restore(
    model: ModelDir,
    version: Annotated[
        int | None, typer.Argument(help="By default, the one that was current before this one.")
    ] = None,
    only_list: Annotated[
        bool, typer.Option("--list", help="List the versions, and change nothing.")
    ] = False,
) -> None:
    """Make another version of a model current: an earlier one, or a candidate."""
    from couq_dist.deploy.versions import ModelFolder
    from couq_dist.io.text import rows_text

    if not only_list:
        couq_dist.restore(model, version)
    current, rows = ModelFolder(model).find_current(), []
    for number, each in couq_dist.list_versions(model).items():
        state = " (current)" if number == current else ""
        if each and each.candidate and number > (current or 0):
            state = " (candidate)"
        rows.append(
            {
                "version": f"{number}{state}",
                "from": each and each.parent,
                "saved": each and f"{each.created.astimezone():%Y-%m-%d %H:%M}",
                "method": each and each.method,
                "classes": each and len(each.classes),
                "how": each.event if each else "its version.json is damaged",
            }
        )
    print(rows_text(rows, ["version", "from", "saved", "method", "classes", "how"]), end="")


def prune(
    model: ModelDir,
    keep: Annotated[int, typer.Option(metavar="N", help="How many of the newest versions stay.")],
) -> None:
    """Delete a model's old versions. The current one always stays."""
    deleted = couq_dist.prune(model, keep)
    print(f"Deleted versions: {', '.join(map(str, deleted)) or 'none'}")
