"""What several commands share: options, and how they read a source."""

import inspect
import logging
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Annotated, Any, Literal

import typer

import couq_dist
from couq_dist.errors import UserError

SOURCE_KINDS = "A folder or archive of images, a manifest, or a table of embeddings."
ModelDir = Annotated[str, typer.Option(metavar="DIR", help="The model's folder.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="Where to compute.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A YAML value for a key. Repeatable."),
]
RayAddress = Annotated[
    str | None, typer.Option(metavar="RAY", help="Join this Ray cluster, and start none here.")
]


def _data_option(kind: Any, metavar: str, help: str, *flags: str, **limits: Any) -> Any:
    option = typer.Option(*flags, metavar=metavar, help=help, rich_help_panel="Data", **limits)
    return Annotated[kind | None, option]


_COLUMN = _data_option(str, "NAME", "For a table whose column has no usual name.")
COLUMNS = {f"{name}_column": _COLUMN for name in ("label", "id", "image", "embedding")}
COLUMNS["group_column"] = _data_option(
    str, "NAME", "The column that names each sample's video or scene."
)
COLUMNS["splits"] = _data_option(
    list[str], "NAME", "Only train, validation or test. Repeatable.", "--split"
)
COLUMNS["literal_labels"] = _data_option(
    list[str], "NAME", "A class whose name looks like no label. Repeatable.", "--literal-label"
)
DATA = {
    "backbone": _data_option(
        str, "NAME", "The timm model that embeds the images, or that made the embeddings."
    ),
    "weights": _data_option(str, "FILE", "A checkpoint for --backbone."),
    "image_size": _data_option(int, "PIXELS", "The input size for --backbone.", min=8, max=2048),
    "white_level": _data_option(
        int, "N", "The value that is white in images of more than 8 bits.", min=1, max=2**16 - 1
    ),
    "multi_block": _data_option(
        bool, "", "Add earlier blocks' features: for textures and aerial views.", "--multi-block"
    ),
    "images": _data_option(str, "DIR", "For embeddings: the images that their ids name, to show."),
    **COLUMNS,
}


def shared(options: Mapping[str, Any], without: Collection[str] = ()) -> Callable[[Any], Any]:
    """Give a command these options, which it finds in its context."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command).parameters
        run = wraps(command)(lambda **arguments: command(**{name: arguments[name] for name in own}))
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in options.items()
            if name not in (*without, *own)
        ]
        vars(run)["__signature__"] = inspect.Signature([*own.values(), *added])
        return run

    return decorate


def given(context: typer.Context, options: Collection[str]) -> dict[str, Any]:
    return {k: v for k, v in context.params.items() if k in options and v not in (None, ())}


def source_in(context: typer.Context, source: str) -> "couq_dist.Source":
    """The source as the command's options describe it."""
    from pydantic import ValidationError

    from couq_dist.io.settings import explain

    try:
        return couq_dist.Source.of(source, **given(context, COLUMNS))
    except ValidationError as error:
        raise UserError(explain(error, {"": couq_dist.Source})) from None


@contextmanager
def on_ctrl_c(
    advice: str = "Interrupted. The same command carries on from here.",
) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(advice)
        raise typer.Exit(130) from None


@contextmanager
def source_given(source: str, context: typer.Context) -> Iterator["couq_dist.Input"]:
    """The source as the command's data options describe it, with progress on standard error."""
    from couq_dist.io.progress import ProgressBars

    name, details = context.params["backbone"], given(context, ["weights", "image_size"])
    if details and not name:
        raise UserError("--weights and --image-size describe a backbone. Name it with --backbone.")
    backbone = couq_dist.Backbone(name=name, **details) if name else None
    show_notices()
    with ExitStack() as embedding:
        bars = embedding.enter_context(ProgressBars())

        def progress(done: int, total: int) -> None:
            bars.embedded(source, done, total)
            if done == total:
                embedding.close()  # a live bar would redraw over the page's address

        rest = given(context, ["images", "white_level", "multi_block"])
        yield couq_dist.Input(source_in(context, source), backbone, progress=progress, **rest)


def show_notices() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("couq_dist.deploy").setLevel(logging.INFO)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
