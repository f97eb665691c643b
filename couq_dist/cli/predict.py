"""`couq predict`."""

from functools import partial
from typing import Annotated

import typer

import couq_dist
from couq_dist.cli.options import (
    DATA,
    SOURCE_KINDS,
    Device,
    ModelDir,
    RayAddress,
    say,
    shared,
    source_given,
)
from couq_dist.cli.versions import VersionNumber

FalseAlarmRate = Annotated[
    float | None,
    typer.Option(help="The share of known classes' samples that is_novel flags; usually 0.05."),
]


@shared(DATA, without=("label_column", "group_column", "literal_labels", "images"))
def predict(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help=SOURCE_KINDS)],
    model: ModelDir,
    output: Annotated[
        str | None,
        typer.Option(metavar="FILE", help=".csv, .parquet or .jsonl. By default, CSV is printed."),
    ] = None,
    version: VersionNumber = None,
    false_alarm_rate: FalseAlarmRate = None,
    device: Device = "auto",
    address: RayAddress = None,
) -> None:
    """Give each sample's label, confidence and novelty."""
    write = (
        partial(couq_dist.predict_on_cluster, address=address)
        if address
        else couq_dist.write_predictions
    )
    with source_given(source, context) as data:
        counts = write(
            data, model, output, version=version, false_alarm_rate=false_alarm_rate, device=device
        )
    say(str(counts))
