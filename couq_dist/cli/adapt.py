"""`couq adapt`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import couq_dist
from couq_dist.cli.options import (
    DATA,
    SOURCE_KINDS,
    Device,
    ModelDir,
    on_ctrl_c,
    say,
    shared,
    source_given,
)
from couq_dist.cli.versions import Candidate

WAITING = 3  # the exit status of an adaptation that needs more answers


@shared(DATA, without=("literal_labels",))
def adapt(
    context: typer.Context,
    pool: Annotated[str, typer.Argument(help=f"Unlabelled samples. {SOURCE_KINDS}")],
    model: ModelDir,
    budget: Annotated[
        int,
        typer.Option(metavar="N", help="The most labels to ask for. 0 only groups what is new."),
    ],
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Answer from this CSV (id, label), not on a page."),
    ] = None,
    label_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="That file's, if it has no usual name.")
    ] = None,
    rounds: Annotated[
        int | None,
        typer.Option(metavar="N", help="Wait for that file at most N times. 1 asks all at once."),
    ] = None,
    new_class: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A label in the file that only looks like a typo."),
    ] = None,
    candidate: Candidate = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="Begin anew, and set an unfinished adaptation aside.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The page's port. 0 takes a free one.")
    ] = 0,
    device: Device = "auto",
) -> None:
    """Find what is new in a pool, ask for a few labels, and save the model's next version."""
    again = "the same command without --restart" if restart else "the same command"
    stopped = f"Stopped. The answers are saved, and {again} carries on from here."
    with on_ctrl_c(stopped), source_given(pool, context) as data:
        outcome = couq_dist.adapt(
            data,
            model,
            budget,
            labels=labels,
            new_classes=new_class or (),
            label_column=label_column,
            rounds=rounds,
            candidate=candidate,
            restart=restart,
            port=port,
            announce=lambda url: say(f"Label at {url}\nCtrl+C stops, and keeps the answers."),
            device=device,
        )
    if isinstance(outcome, couq_dist.Waiting):
        sys.stdout.write(outcome.queries.read_text("utf-8"))
        say(
            f"Labels used: {outcome.labels_used} of {budget}. Open queries: {len(outcome.ids)}. "
            f"Fill in their labels (? if unknown) in {outcome.queries}, or add them to {labels}. "
            f"Then run {again}."
        )
        raise typer.Exit(WAITING)
    print(outcome)
