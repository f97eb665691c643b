"""`couq fit` and `add`: learning from labelled data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

import couq_dist
from couq_dist.cli.options import (
    DATA,
    SOURCE_KINDS,
    Device,
    ModelDir,
    Overrides,
    shared,
    source_given,
)
from couq_dist.cli.versions import Candidate, say_if_candidate

if TYPE_CHECKING:
    from couq_dist.deploy.suspects import Suspect

LabelledSource = Annotated[str, typer.Argument(help=f"Labelled samples. {SOURCE_KINDS}")]
_SUSPECTS_SHOWN = 10


@shared(DATA)
def fit(
    context: typer.Context,
    source: LabelledSource,
    model: ModelDir,
    method: Annotated[str, typer.Option(metavar="NAME", help="The learner.")] = "propagation",
    settings: Overrides = None,
    seed: int = 0,
    candidate: Candidate = False,
    device: Device = "auto",
) -> None:
    """Learn the known classes, and save them as a model."""
    from couq_dist.io.settings import parse_setting
    from couq_dist.io.text import printable

    options = dict(map(parse_setting, settings or []))
    with source_given(source, context) as data:
        fitted = couq_dist.fit(
            data,
            model,
            method=method,
            settings=options,
            seed=seed,
            candidate=candidate,
            device=device,
        )
    names = printable(", ".join(fitted.classes))
    print(f"Version {fitted.number} of {model} knows {len(fitted.classes)} classes: {names}")
    _print_suspects(fitted.suspects, model, fitted.number)
    say_if_candidate(model, fitted.number)


@shared(DATA)
def add(
    context: typer.Context,
    source: LabelledSource,
    model: ModelDir,
    candidate: Candidate = False,
    device: Device = "auto",
) -> None:
    """Learn more labelled samples, of old or new classes."""
    from couq_dist.io.text import printable

    with source_given(source, context) as data:
        added = couq_dist.add(data, model, candidate=candidate, device=device)
    if not added.samples:
        print(f"Version {added.version} of {model} has learnt all of these. Nothing changes.")
        return
    new = printable(", ".join(added.new_classes)) or "none"
    print(
        f"Version {added.version} of {model} learnt {added.samples:,} samples. New classes: {new}"
    )
    _print_suspects(added.suspects, model, added.version)
    if added.held_out:
        print(f"\n{added.held_out}")
    say_if_candidate(model, added.version)


def _print_suspects(suspects: Sequence["Suspect"], model: str, version: int) -> None:
    from couq_dist.deploy.suspects import FILE, Suspect
    from couq_dist.deploy.versions import ModelFolder
    from couq_dist.io.text import rows_text

    if suspects:
        file = ModelFolder(model).file(version, FILE)
        print(f"\nThe most suspect labels, of {len(suspects):,} in {file}:\n")
        shown = [suspect._asdict() for suspect in suspects[:_SUSPECTS_SHOWN]]
        print(rows_text(shown, Suspect._fields), end="")
