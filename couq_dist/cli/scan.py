"""`couq scan`: whether a batch needs labelling."""

import json
from typing import Annotated, Literal

import typer

import couq_dist
from couq_dist.cli.options import DATA, SOURCE_KINDS, Device, ModelDir, say, shared, source_given
from couq_dist.cli.predict import FalseAlarmRate
from couq_dist.cli.versions import VersionNumber


@shared(DATA, without=("label_column", "literal_labels"))
def scan(
    context: typer.Context,
    pool: Annotated[str, typer.Argument(help=f"Unlabelled samples. {SOURCE_KINDS}")],
    model: ModelDir,
    output: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="Also write a contact sheet (.html), each sample's row (.csv) or the verdict "
            "(.json). Repeatable.",
        ),
    ] = None,
    format: Annotated[
        Literal["table", "json"], typer.Option(help="For standard output.")
    ] = "table",
    version: VersionNumber = None,
    false_alarm_rate: FalseAlarmRate = None,
    device: Device = "auto",
) -> None:
    """Say whether a batch holds nothing new, a new class or a shift. The model stays as it is."""
    with source_given(pool, context) as data:
        found = couq_dist.scan(
            data,
            model,
            output=output or (),
            version=version,
            false_alarm_rate=false_alarm_rate,
            device=device,
        )
    print(json.dumps(found.to_dict()) if format == "json" else found)
    if found.groups and not output and format == "table":
        say("To see the groups, add --output FILE.html.")
