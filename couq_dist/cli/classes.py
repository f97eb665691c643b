"""`couq classes`."""

from typing import Annotated

import typer

import couq_dist
from couq_dist.cli.options import COLUMNS, Device, ModelDir, say, shared
from couq_dist.cli.versions import Candidate, VersionNumber, say_if_candidate
from couq_dist.errors import UserError


@shared({"literal_labels": COLUMNS["literal_labels"]})
def classes(
    context: typer.Context,
    model: ModelDir,
    # Typer has no repeatable option of two values, so each NEW arrives as an argument.
    new_names: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="NEW")] = None,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD NEW", help="To an existing name, it merges. Repeatable."),
    ] = None,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Forget a class. Repeatable.")
    ] = None,
    version: VersionNumber = None,
    candidate: Candidate = False,
    device: Device = "auto",
) -> None:
    """List a model's classes, or rename, merge and remove some."""
    from couq_dist.io.text import MISSING, printable, table_text

    old_names, new_names = rename or [], new_names or []
    if not len(old_names) == len(set(old_names)) == len(new_names):
        raise UserError("Write --rename OLD NEW once for each class, with quotes around spaces.")
    if rename or remove:
        if version is not None:
            raise UserError(f"To change version {version}, `couq restore` it first.")
        changed = couq_dist.change_classes(
            model,
            dict(zip(old_names, new_names, strict=True)),
            remove or (),
            literal_labels=context.params["literal_labels"] or (),
            candidate=candidate,
            device=device,
        )
        version = changed.number
        say(f"Version {version} of {model}: {printable(changed.event)}")
        say_if_candidate(model, version)
    cells = [
        [printable(name), f"{labels:,}", MISSING if accuracy is None else f"{accuracy:.1%}"]
        for name, labels, accuracy in couq_dist.list_classes(model, version)
    ]
    print(table_text(["class"], ["labels", "held-out accuracy"], cells))
