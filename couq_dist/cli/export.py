"""`couq export`."""

from typing import Annotated

import typer

import couq_dist
from couq_dist.cli.options import ModelDir, show_notices
from couq_dist.cli.predict import FalseAlarmRate
from couq_dist.cli.versions import VersionNumber


def export(
    model: ModelDir,
    output: Annotated[
        str, typer.Option(metavar="FILE", help=".onnx for the model, or .csv for its labels.")
    ],
    version: VersionNumber = None,
    images: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="For labels of embeddings: where their ids are paths."),
    ] = None,
    false_alarm_rate: FalseAlarmRate = None,
) -> None:
    """Write the model for other runtimes, or every label that it was given as a manifest."""
    show_notices()
    couq_dist.export(
        model, output, version=version, images=images, false_alarm_rate=false_alarm_rate
    )
