"""`couq fit`, `adapt`, `predict` and `restore`: a model in the field."""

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
    Overrides,
    on_ctrl_c,
    reading,
    say,
    shared,
)
from couq_dist.errors import UserError

WAITING = 3  # the exit status of an adaptation that needs more answers


@shared(DATA)
def fit(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help=f"Labelled samples. {SOURCE_KINDS}")],
    model: ModelDir,
    method: Annotated[str, typer.Option(metavar="NAME", help="The learner.")] = "propagation",
    settings: Overrides = None,
    seed: int = 0,
    device: Device = "auto",
) -> None:
    """Learn the known classes, and save them as a model."""
    from couq_dist.io.settings import parse_setting
    from couq_dist.io.text import printable

    options = dict(map(parse_setting, settings or []))
    with reading(source, context) as data:
        version = couq_dist.fit(
            data, model, method=method, settings=options, seed=seed, device=device
        )
    names = printable(", ".join(version.classes))
    print(f"Version {version.number} of {model} knows {len(version.classes)} classes: {names}")


@shared(DATA, without=("label_column",))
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
    new_class: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A label in the file that only looks like a typo."),
    ] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Set an unfinished adaptation aside, and begin anew.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The page's port. 0 takes a free one.")
    ] = 0,
    device: Device = "auto",
) -> None:
    """Find what is new in a pool, ask for a few labels, and save the model's next version."""

    again = "the same command without --restart" if restart else "the same command"
    stopped = f"Stopped. The answers are saved, and {again} carries on from here."
    with on_ctrl_c(stopped), reading(pool, context) as data:
        outcome = couq_dist.adapt(
            data,
            model,
            budget,
            labels=labels,
            new_classes=new_class or (),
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


@shared(DATA, without=("label_column", "images"))
def predict(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help=SOURCE_KINDS)],
    model: ModelDir,
    output: Annotated[
        str | None, typer.Option(metavar="FILE.csv", help="By default, standard output.")
    ] = None,
    false_alarm_rate: Annotated[
        float, typer.Option(help="The share of known classes' samples that is_novel flags.")
    ] = 0.05,
    device: Device = "auto",
) -> None:
    """Give each sample's label and novelty as CSV."""
    from couq_dist.io.csv import csv_text
    from couq_dist.io.location import Location

    target = Location.of(output) if output else None
    if target and not target.name.lower().endswith(".csv"):
        raise UserError(f"--output is {output}, and predictions are CSV. End the name in .csv.")
    if target and target.exists() and b"is_novel" not in target.read().partition(b"\n")[0]:
        raise UserError(f"{output} exists, and is not a file of predictions. Choose another name.")
    with reading(source, context) as data:
        rows = couq_dist.predict(data, model, false_alarm_rate=false_alarm_rate, device=device)
    text = csv_text(rows, list(rows[0]))
    if target:
        target.write(text.encode())
    else:
        sys.stdout.write(text)
    novel = sum(bool(row["is_novel"]) for row in rows)
    say(f"{novel:,} of {len(rows):,} samples ({novel / len(rows):.1%}) look novel.")


def restore(
    model: ModelDir,
    version: Annotated[
        int | None, typer.Argument(help="By default, the one that the current one was made from.")
    ] = None,
    only_list: Annotated[
        bool, typer.Option("--list", help="List the versions, and change nothing.")
    ] = False,
) -> None:
    """Go back to another version of a model. No version is deleted."""
    from couq_dist.deploy.versions import ModelFolder
    from couq_dist.io.text import rows_text

    folder = ModelFolder(model)
    if not only_list:
        folder.restore(version)
    current = folder.current
    rows = [
        {
            "version": f"{each.number}{' (current)' if each.number == current else ''}",
            "from": each.parent,
            "saved": f"{each.created.astimezone():%Y-%m-%d %H:%M}",
            "method": each.method,
            "classes": len(each.classes),
            "how": each.event,
        }
        for each in folder.versions()
    ]
    print(rows_text(rows, list(rows[0])), end="")
