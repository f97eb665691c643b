"""A scan as a file: a contact sheet, JSON, or a row for each sample."""

import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from couq_dist.deploy.labelling.sheet import SHEET_COLUMNS, SheetRow, render_sheet
from couq_dist.deploy.pool import Pool
from couq_dist.deploy.scan.result import Scan
from couq_dist.errors import UserError
from couq_dist.io.csv import csv_text
from couq_dist.io.files import suffix
from couq_dist.io.location import Location, Place

_GROUPS_PICTURED = 30
_COLUMNS = ("id", "novelty", "is_novel", "group")


def _contact_sheet(scan: Scan, pool: Pool) -> str:
    places = {id: row for row, id in enumerate(pool.ids)}
    rows = []
    for number, group in enumerate(scan.groups[:_GROUPS_PICTURED], 1):
        size = len(group.ids)
        steps = np.linspace(0, size - 1, min(size, SHEET_COLUMNS), dtype=int)
        caption = f"{size:,} in the batch · resembles {group.resembles}"
        rows.append(SheetRow(f"Group {number}", caption, [places[group.ids[at]] for at in steps]))
    notes = [*scan.notes]
    if rows:
        notes.append("Each row runs from its group's most typical sample to the least.")
    return render_sheet(f"Scan of {pool.name}: {scan.headline}", notes, rows, pool)


def _csv(scan: Scan, pool: Pool) -> str:
    groups = {id: number for number, group in enumerate(scan.groups, 1) for id in group.ids}
    values = zip(scan.ids, scan.novelty.tolist(), strict=True)
    rows = [(id, float(f"{score:.6g}"), score > 0, groups.get(id)) for id, score in values]
    rows += [(id, None, None, None) for id in scan.unreadable]  # type: ignore[misc]
    return csv_text((dict(zip(_COLUMNS, row, strict=True)) for row in rows), _COLUMNS)


class _Kind(NamedTuple):
    text: Callable[[Scan, Pool], str]
    mark: bytes  # what an earlier scan's file holds, and a user's own does not


_KINDS = {
    ".html": _Kind(_contact_sheet, b"<title>Scan of "),
    ".json": _Kind(lambda scan, _: json.dumps(scan.to_dict()) + "\n", b'{"verdict": '),
    ".csv": _Kind(_csv, ",".join(_COLUMNS).encode()),
}


class Output:
    """Refuses a wrong name at once, before the work that would fill the file."""

    def __init__(self, place: Place) -> None:
        self._file = file = Location.of(place)
        if suffix(file.name) not in _KINDS:
            raise UserError(
                f"--output is {file}. End the name in .html for a contact sheet, .csv for a row "
                "for each sample, or .json."
            )
        self._kind = _KINDS[suffix(file.name)]
        if file.exists() and (earlier := file.read()) and self._kind.mark not in earlier:
            raise UserError(f"{file} exists, and is not from a scan. Choose another name.")

    def write(self, scan: Scan, pool: Pool) -> None:
        self._file.write(self._kind.text(scan, pool).encode())
