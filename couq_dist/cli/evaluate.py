"""`couq evaluate`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import couq_dist
from couq_dist.cli.fit import LabelledSource
from couq_dist.cli.options import DATA, Device, ModelDir, shared, source_given
from couq_dist.cli.predict import FalseAlarmRate
from couq_dist.cli.versions import VersionNumber

if TYPE_CHECKING:
    from couq_dist.deploy.evaluate import Evaluation

_MEASURES = {
    "accuracy": "accuracy, the mean over classes",
    "known_accuracy": "accuracy on known classes",
    "calibration_error": "calibration error",
    "false_alarm_rate": "false alarms on known classes",
    "caught": "other classes flagged as novel",
}
_CONFUSIONS_SHOWN = 2


@shared(DATA, without=("images",))
def evaluate(
    context: typer.Context,
    source: LabelledSource,
    model: ModelDir,
    version: VersionNumber = None,
    against: Annotated[
        int | None, typer.Option(metavar="N", help="Another version, to set beside it.")
    ] = None,
    format: Annotated[Literal["table", "json"], typer.Option(help="What to print.")] = "table",
    false_alarm_rate: FalseAlarmRate = None,
    device: Device = "auto",
) -> None:
    """Measure a version on labelled samples, or compare two."""
    with source_given(source, context) as data:
        result = couq_dist.evaluate(
            data,
            model,
            version=version,
            against=against,
            false_alarm_rate=false_alarm_rate,
            device=device,
        )
    if format == "json":
        fell = None if result.fell is None else [fall._asdict() for fall in result.fell]
        print(json.dumps(asdict(result) | {"fell": fell}, indent=1, ensure_ascii=False))
    else:
        print(_text(result))


def _text(result: "Evaluation") -> str:
    from couq_dist.deploy.held_out import falls_text
    from couq_dist.io.text import MISSING, printable, table_text

    def percent(share: float | None) -> str:
        return MISSING if share is None else f"{share:.1%}"

    versions = [result, *filter(None, [result.against])]
    headings = [f"version {each.version}" for each in versions]
    measures = [
        [title, *(percent(getattr(each, name)) for each in versions)]
        for name, title in _MEASURES.items()
    ]
    classes = []
    for name, own in result.classes.items():
        confusions = list(own.confusions.items())[:_CONFUSIONS_SHOWN]
        shares = [*(each.classes[name].accuracy for each in versions), own.precision, own.novel]
        classes.append(
            [
                printable(name) + ("" if own.is_known else " (not known)"),
                printable(", ".join(f"{other} ({count})" for other, count in confusions)),
                f"{own.samples:,}",
                *map(percent, shares),
            ]
        )
    accuracies = headings if result.against else ["accuracy"]
    parts = [
        table_text([f"{result.samples:,} samples"], headings, measures),
        table_text(["class", "taken for"], ["samples", *accuracies, "precision", "novel"], classes),
        *(
            f"Version {each.version} has learnt {each.copies:,} of these very samples, which "
            "flatters its figures."
            for each in versions
            if each.copies
        ),
    ]
    return "\n\n".join(parts if result.fell is None else [*parts, falls_text(result.fell)])
