"""`couq fit`, `adapt`, `predict` and `restore`: a model in the field."""

import logging
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from couq_dist.errors import UserError

if TYPE_CHECKING:
    from couq_dist.deploy.inputs import Input

WAITING = 3  # the exit status of an adaptation that needs more answers


def _data_option(metavar: str, help: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Data", **limits)


_KINDS = "A folder of images, a CSV manifest, Parquet or .npz."
ModelDir = Annotated[str, typer.Option(metavar="DIR", help="The model's folder.")]
BackboneName = Annotated[
    str | None,
    _data_option("NAME", "The timm model that embeds the images, or that made the embeddings."),
]
Weights = Annotated[str | None, _data_option("FILE", "A checkpoint for --backbone.")]
ImageSize = Annotated[
    int | None, _data_option("PIXELS", "The input size for --backbone.", min=8, max=2048)
]
Images = Annotated[
    str | None, _data_option("DIR", "For embeddings: the images that their ids name, to show.")
]
Column = Annotated[str | None, _data_option("NAME", "For a table whose column has no usual name.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="Where to compute.")]


def fit(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help=f"Labelled samples. {_KINDS}")],
    model: ModelDir,
    method: Annotated[str, typer.Option(metavar="NAME", help="The learner.")] = "propagation",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting of the method. Repeatable."),
    ] = None,
    seed: int = 0,
    backbone: BackboneName = None,
    weights: Weights = None,
    image_size: ImageSize = None,
    images: Images = None,
    label_column: Column = None,
    id_column: Column = None,
    image_column: Column = None,
    embedding_column: Column = None,
    device: Device = "auto",
) -> None:
    """Learn the known classes, and save them as a model."""
    from couq_dist.deploy import workflow
    from couq_dist.io.text import printable

    options = dict(map(_setting, settings or []))
    with _reading(source, context) as data:
        version = workflow.fit(
            data, model, method=method, settings=options, seed=seed, device=device
        )
    names = printable(", ".join(version.classes))
    print(f"Version {version.number} of {model} knows {len(version.classes)} classes: {names}")


def adapt(
    context: typer.Context,
    pool: Annotated[str, typer.Argument(help=f"Unlabelled samples. {_KINDS}")],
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
    backbone: BackboneName = None,
    weights: Weights = None,
    image_size: ImageSize = None,
    images: Images = None,
    id_column: Column = None,
    image_column: Column = None,
    embedding_column: Column = None,
    device: Device = "auto",
) -> None:
    """Find what is new in a pool, ask for a few labels, and save the model's next version."""
    from couq_dist.deploy import workflow

    again = "the same command without --restart" if restart else "the same command"
    try:
        with _reading(pool, context) as data:
            outcome = workflow.adapt(
                data,
                model,
                budget,
                labels=labels,
                new_classes=new_class or (),
                restart=restart,
                port=port,
                announce=lambda url: _say(f"Label at {url}\nCtrl+C stops, and keeps the answers."),
                device=device,
            )
    except KeyboardInterrupt:
        _say(f"Stopped. The answers are saved, and {again} carries on from here.")
        raise typer.Exit(130) from None
    if isinstance(outcome, workflow.Waiting):
        sys.stdout.write(outcome.queries.read_text("utf-8"))
        _say(
            f"Labels used: {outcome.labels_used} of {budget}. Open queries: {len(outcome.ids)}. "
            f"Fill in their labels (? if unknown) in {outcome.queries}, or add them to {labels}. "
            f"Then run {again}."
        )
        raise typer.Exit(WAITING)
    print(outcome)


def predict(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help=_KINDS)],
    model: ModelDir,
    output: Annotated[
        str | None, typer.Option(metavar="FILE.csv", help="By default, standard output.")
    ] = None,
    false_alarm_rate: Annotated[
        float, typer.Option(help="The share of known classes' samples that is_novel flags.")
    ] = 0.05,
    backbone: BackboneName = None,
    weights: Weights = None,
    image_size: ImageSize = None,
    id_column: Column = None,
    image_column: Column = None,
    embedding_column: Column = None,
    device: Device = "auto",
) -> None:
    """Give each sample's label and novelty as CSV."""
    from couq_dist.deploy import workflow
    from couq_dist.io.csv import csv_text
    from couq_dist.io.location import Location

    target = Location.of(output) if output else None
    if target and not target.name.lower().endswith(".csv"):
        raise UserError(f"--output is {output}, and predictions are CSV. End the name in .csv.")
    if target and target.exists() and b"is_novel" not in target.read().partition(b"\n")[0]:
        raise UserError(f"{output} exists, and is not a file of predictions. Choose another name.")
    with _reading(source, context) as data:
        rows = workflow.predict(data, model, false_alarm_rate=false_alarm_rate, device=device)
    text = csv_text(rows, list(rows[0]))
    if target:
        target.write(text.encode())
    else:
        sys.stdout.write(text)
    novel = sum(bool(row["is_novel"]) for row in rows)
    _say(f"{novel:,} of {len(rows):,} samples ({novel / len(rows):.1%}) look novel.")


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


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _setting(text: str) -> tuple[str, Any]:
    import yaml

    key, equals, value = text.partition("=")
    try:
        if equals:
            return key.strip(), yaml.safe_load(value)
    except yaml.YAMLError:
        pass
    raise UserError(f"--set {shlex.quote(text)} is not KEY=VALUE, as in --set buffer=5000.")


@contextmanager
def _reading(source: str, context: typer.Context) -> Iterator["Input"]:
    """The source as the command's data options describe it, with progress on standard error."""
    from couq_dist.data.backbone import Backbone
    from couq_dist.data.source import Source
    from couq_dist.deploy.inputs import Input
    from couq_dist.engine.progress import ProgressDisplay

    given = {name: value for name, value in context.params.items() if value is not None}
    columns = {name: value for name, value in given.items() if name.endswith("_column")}
    details = {name: given[name] for name in ("weights", "image_size") if name in given}
    if details and not given.get("backbone"):
        raise UserError("--weights and --image-size describe a backbone. Name it with --backbone.")
    backbone = Backbone(name=given["backbone"], **details) if given.get("backbone") else None
    logging.basicConfig(format="%(message)s")
    logging.getLogger("couq_dist.deploy").setLevel(logging.INFO)
    with ExitStack() as embedding:
        display = embedding.enter_context(ProgressDisplay())

        def progress(done: int, total: int) -> None:
            display.embedded(source, done, total)
            if done == total:
                embedding.close()  # a live bar would redraw over the page's address

        yield Input(Source.of(source, **columns), backbone, given.get("images"), progress)
