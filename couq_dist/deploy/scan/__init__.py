"""`scan`: whether a batch holds anything new, without changing the model."""

import os
from collections.abc import Sequence
from dataclasses import replace

from couq_dist.compute.backend import Backend, DeviceChoice, resolve_device
from couq_dist.deploy.inputs import Given, read_for
from couq_dist.deploy.model import check_rate
from couq_dist.deploy.scan.outputs import Output
from couq_dist.deploy.scan.result import Group, Scan
from couq_dist.deploy.scan.verdict import scan_batch
from couq_dist.deploy.versions import ModelFolder
from couq_dist.io.location import Place

__all__ = ["Group", "Scan", "scan", "scan_batch"]


def scan(
    pool: Given,
    model: Place,
    *,
    output: Place | Sequence[Place] = (),
    version: int | None = None,
    false_alarm_rate: float | None = None,
    device: DeviceChoice = "auto",
) -> Scan:
    """Say whether a batch holds nothing new, a new class, or known classes that have shifted.

    Parameters
    ----------
    pool : unlabelled samples: a folder of images, a CSV manifest, Parquet or .npz.
    model : the model's folder. Nothing in it changes.
    output : one or more files to write: a contact sheet of the suspicious groups (.html), a row
        for each sample (.csv), or the verdict with its groups (.json).
    version : the model's version; by default the current one.
    false_alarm_rate : the share of known samples that `is_novel` flags; by default the
        model's. The verdict ignores it.
    device : where to compute.

    Examples
    --------
    >>> found = scan("this-week/", "model/", output="this-week.html")  # doctest: +SKIP
    >>> if found.verdict != "nothing_new":  # doctest: +SKIP
    ...     adapt("this-week/", "model/", found.suggested_budget)
    """
    if false_alarm_rate is not None:
        check_rate(false_alarm_rate)
    files = list(map(Output, [output] if isinstance(output, str | os.PathLike) else output))
    loaded = ModelFolder(model).load(Backend(resolve_device(device)), version)
    batch, unreadable = read_for(pool, loaded)
    found = scan_batch(
        loaded, batch.vectors, false_alarm_rate=false_alarm_rate, groups=batch.groups
    )
    groups = [replace(group, ids=[batch.ids[row] for row in group.ids]) for group in found.groups]
    found = replace(found, groups=groups, ids=batch.ids, unreadable=unreadable)
    for file in files:
        file.write(found, batch)
    return found
