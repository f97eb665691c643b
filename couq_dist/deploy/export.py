"""`export`: a model for other runtimes, or its labels for another model."""

import logging
from typing import Any

from couq_dist.compute.backend import Backend
from couq_dist.data.source import anchored
from couq_dist.deploy.ledger import Ledger
from couq_dist.deploy.model import check_rate
from couq_dist.deploy.versions import ModelFolder
from couq_dist.errors import UserError
from couq_dist.io.csv import csv_text
from couq_dist.io.files import suffix
from couq_dist.io.location import Location, Place

log = logging.getLogger(__name__)

_COLUMNS = ["path", "label", "group", "id", "source", "version"]


def export(
    model: Place,
    output: Place,
    *,
    version: int | None = None,
    images: Place | None = None,
    false_alarm_rate: float | None = None,
) -> None:
    """Write a version as ONNX, or every label that it was given as a manifest that `fit` reads.

    Parameters
    ----------
    model : the model's folder, or its URI.
    output : an .onnx or .csv file or URI.
    version : by default, the current one.
    images : for .csv, the folder that ids are paths below, for labels that came with embeddings.
    false_alarm_rate : for .onnx, as for `predict`.

    Examples
    --------
    >>> couq_dist.export("model", "labels.csv")  # doctest: +SKIP
    >>> couq_dist.fit(couq_dist.Input("labels.csv", "resnet50.a1_in1k"), "other")  # doctest: +SKIP
    """
    folder, target = ModelFolder(model), Location.of(output)
    number, kind = folder.chosen(version), suffix(target.name)
    if kind == ".csv":
        _write_manifest(Ledger.read(folder, number), target, images)
    elif kind == ".onnx":
        from couq_dist.deploy.onnx_export import write_onnx

        loaded = folder.load(Backend(), number)
        rate = loaded.false_alarm_rate if false_alarm_rate is None else false_alarm_rate
        check_rate(rate)
        write_onnx(loaded, number, target, rate)
    else:
        raise UserError(f"--output is {output}. End it in .onnx for the model, or .csv for labels.")


def _write_manifest(labels: Ledger, target: Location, images: Place | None) -> None:
    # A manifest is where people correct labels, and no file of labels is ours to replace.
    if target.exists():
        raise UserError(f"{target} exists, and may hold labels. Choose another name, or delete it.")
    everything = labels.table.to_pylist()
    latest: dict[object, dict[str, Any]] = {}
    for row in everything:
        if row["id"] is not None:
            latest[row["path"] or (row["id"], row["key"])] = row
    if not latest:
        raise UserError("This model's labels came without ids, from Python, so none can be listed.")
    if partial := sorted({row["label"] for row in everything if row["id"] is None}):
        log.warning(
            f"Labels of {len(partial)} classes, such as {partial[0]!r}, are missing: they came "
            "from Python without ids, or from a fit by a release that did not record them."
        )
    pathless = [row for row in latest.values() if not row["path"]]
    root = images and Location.of(anchored(str(images), "."))
    for row in pathless:
        row["path"] = str(root / row["id"]) if root else row["id"]
    if pathless and not root:
        log.warning(
            f"{len(pathless):,} samples came without an image file, so their `path` is their id. "
            "If ids are paths below a folder, name it with --images."
        )
    target.write(csv_text(latest.values(), _COLUMNS).encode())
    log.info(f"Wrote {len(latest):,} labels to {target}")
