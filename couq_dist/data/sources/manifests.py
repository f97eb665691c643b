"""A CSV file that lists images, and maybe their labels and splits."""

import posixpath
from typing import NamedTuple

from couq_dist.data.images import Address, ImageReader, ImageSet
from couq_dist.data.names import label_text
from couq_dist.data.samples import Samples, split_named
from couq_dist.data.source import Source
from couq_dist.errors import UserError
from couq_dist.io import columns
from couq_dist.io.csv import read_sheet
from couq_dist.io.location import Location

SUFFIXES = (".csv", ".tsv", ".txt")


class ManifestRow(NamedTuple):
    id: str
    file: str
    label: str | None
    split: str | None
    group: str | None


def open_manifest(sheet: Location, source: Source) -> ImageSet:
    """Relative paths are taken from the manifest's own folder."""
    entries, _ = read_entries(sheet, source)
    samples = Samples(
        str(sheet),
        [entry.id for entry in entries],
        [entry.label for entry in entries],
        [entry.split for entry in entries],
        [entry.group for entry in entries] if source.group_column else None,
    )
    reader = ImageReader(sheet.parent)
    return ImageSet(samples, reader, [Address(entry.file) for entry in entries])


def read_entries(sheet: Location, source: Source) -> tuple[list[ManifestRow], bool]:
    """Each image once, and whether the sheet has a column of labels."""
    given = {
        "file": source.image_column,
        "label": source.label_column,
        "id": source.id_column,
        "group": source.group_column,
    }
    named = {name: [header] for name, header in given.items() if header}
    usual = {"file": columns.IMAGE, "label": columns.LABEL, "split": columns.SPLIT}
    rows = read_sheet(sheet, usual | named, optional={"label", "split"} - set(named))

    first_seen: dict[str, tuple[int, ManifestRow]] = {}
    for line, values in rows:
        place = f"{sheet}, line {line}"
        file = _tidy_path(values["file"], place)
        label = label_text(values.get("label")) if source.reads_labels else None
        split = split_named(values.get("split"), place)
        entry = ManifestRow(
            values.get("id") or file, file, label, split, label_text(values.get("group"))
        )
        first_line, first = first_seen.setdefault(file, (line, entry))
        if first != entry:
            raise UserError(f"{place} lists {file!r} differently from line {first_line}. Keep one.")
    return [entry for _, entry in first_seen.values()], any("label" in row.values for row in rows)


def _tidy_path(text: str, place: str) -> str:
    if not text:
        raise UserError(f"{place} names no image. Fill in its path, or delete the row.")
    if text.lower().startswith(("http://", "https://")):
        raise UserError(f"{place} has a web address. Download the images, and list their paths.")
    return text if "://" in text else posixpath.normpath(text.replace("\\", "/"))
