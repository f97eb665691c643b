"""A sheet that lists images, and maybe their labels, splits and groups."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from couq_dist.data.decoding import images_among, is_image
from couq_dist.data.images import Address, ImageReader, ImageSet
from couq_dist.data.matching import Matcher, tidy_path
from couq_dist.data.names import label_text
from couq_dist.data.samples import Samples, are_splits, split_in, split_named
from couq_dist.data.source import Source
from couq_dist.errors import UserError
from couq_dist.io import columns, files
from couq_dist.io.csv import Sheet, TextRow, unguarded
from couq_dist.io.location import Location
from couq_dist.io.sheets import read_sheet

_SEVERAL_LABELS = re.compile(r"""\[["'].*\]|\[\d+(, \d+)+\]|\{".*\}""", re.DOTALL)
_ONE_LABEL = re.compile(r"""\[(?:(["'])([^"'\\]*)\1|(\d*))\]""")  # or none, as a printed list
_FEW_ROWS = 8
_IS_SET = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}


class ManifestRow(NamedTuple):
    id: str
    file: str
    label: str | None
    split: str | None
    group: str | None


def samples_of(
    rows: Sequence[ManifestRow], source: Source, origin: str, why_unlabelled: str
) -> Samples:
    labels, splits = [row.label for row in rows], [row.split for row in rows]
    groups = [row.group for row in rows] if source.group_column else None
    return Samples(origin, [row.id for row in rows], labels, splits, groups, (), why_unlabelled)


def matcher_below(folder: Location) -> Matcher:
    def names() -> list[str]:
        with suppress(UserError):  # What cannot be listed may still be read by its path.
            return images_among(files.walk(folder))
        return []

    def there(paths: Sequence[str]) -> Iterator[object]:
        # Only what may be a file: a column of classes names folders, and one of text, nothing.
        may_be = [not _is_link(path) and bool(files.suffix(path) or "/" in path) for path in paths]
        stamps = files.stamps(folder, list(itertools.compress(paths, may_be)))
        return (may and next(stamps) for may in may_be)

    return Matcher(names, there)


def open_sheet(content: bytes, place: str, source: Source, matcher: Matcher) -> Sheet:
    """A manifest, a label file or a table of embeddings, from its header on."""
    return read_sheet(content, place, partial(_columns_named, source), matcher.knows)


def _columns_named(source: Source, cells: list[str]) -> int:
    """How many of the columns that matter a line names, or 0 if it is no header."""
    images = (*filter(None, [source.image_column, source.id_column]), *columns.IMAGE)
    labels = (*filter(None, [source.label_column]), *columns.LIKELY_LABEL)
    vectors = (*filter(None, [source.embedding_column]), *columns.EMBEDDING[:-1])
    is_wide = any(
        len(family) > 2 or stem in columns.LIKELY_EMBEDDING
        for stem, family in columns.numbered_columns(cells).items()
        if stem or int(family[-1]) - int(family[0]) == len(family) - 1
    )
    has_samples = is_wide or columns.find_column(cells, images + vectors)
    if not has_samples or any(map(is_image, cells)):
        return 0
    return 1 + sum(bool(columns.find_column(cells, names)) for names in (labels, columns.SPLIT))


def open_manifest(sheet: Sheet, folder: Location, source: Source, matcher: Matcher) -> ImageSet:
    """Relative paths are taken from the manifest's own `folder`."""
    rows, is_labelled = read_manifest(sheet, source, matcher)
    listed = ", ".join(sheet.header[:20])
    why = "" if is_labelled else f"Set `label_column`; the columns are {listed}."
    samples = samples_of(rows, source, sheet.place, why)
    return ImageSet(samples, ImageReader(folder), [Address(row.file) for row in rows])


def read_manifest(sheet: Sheet, source: Source, matcher: Matcher) -> tuple[list[ManifestRow], bool]:
    """Each image once, and whether the sheet has labels."""
    rows = list(sheet.rows())
    if not sheet.header:
        raise UserError(f"{sheet.place} holds no samples.")
    path = sheet.column(source.image_column)
    if path is None and (path := matcher.column(sheet, rows, columns.IMAGE)) is None:
        raise UserError(
            f"{sheet.place} has no column that names images. Set `image_column` to one of "
            f"{', '.join(sheet.header[:20])}."
        )
    id, group = sheet.column(source.id_column), sheet.column(source.group_column)
    split = _split_column(sheet, rows, source)
    others = {path, id, group, split}
    label_of = None
    if source.reads_labels:
        label_of = label_reader(sheet, rows, source.label_column, others)

    def cell(row: TextRow, column: int | None) -> str:
        return "" if column is None else unguarded(row.cells[column])

    def hints(row: TextRow) -> list[str | None]:
        own = split_in(cell(row, split) or posixpath.basename(sheet.place))
        return [own, label_of and label_of(row)]

    first_seen: dict[str, tuple[int, ManifestRow]] = {}
    for row, found in zip(rows, matcher.resolve(sheet, rows, path, hints), strict=True):
        place, file = sheet.where(row.line), found or tidy_path(cell(row, path))
        if not file:
            raise UserError(f"{place} names no image. Fill in its path, or delete the row.")
        if _is_link(file):
            raise UserError(f"{place} has a web address. Download the images beside the manifest.")
        entry = ManifestRow(
            cell(row, id) or file,
            file,
            label_of(row) if label_of else None,
            split_named(cell(row, split), place),
            cell(row, group) or None,
        )
        first_line, first = first_seen.setdefault(file, (row.line, entry))
        if first != entry:
            raise UserError(
                f"{place} lists {file!r} differently from {sheet.unit} {first_line}. Keep one."
            )
    return [entry for _, entry in first_seen.values()], label_of is not None


def _split_column(sheet: Sheet, rows: Sequence[TextRow], source: Source) -> int | None:
    if (named := sheet.column(None, columns.SPLIT)) is not None:
        return named
    label = columns.find_column(sheet.header, [source.label_column or ""])
    for place, name in enumerate(sheet.header):
        is_likely = columns.find_column([name], columns.LIKELY_SPLIT) or (
            not sheet.has_header and len(sheet.header) > 2
        )
        if is_likely and name != label and are_splits(row.cells[place] for row in rows):
            return place
    return None


def label_reader(
    sheet: Sheet, rows: Sequence[TextRow], given: str | None, taken: set[int | None]
) -> Callable[[TextRow], str | None] | None:
    """From the column of labels, a list's only other column, or a column of 0 and 1 a class."""
    rest = [place for place in range(len(sheet.header)) if place not in taken]
    column = sheet.column(given, columns.label_spellings(sheet.header))
    if column is None and not sheet.has_header and rest:
        if len(rest) > 1:
            raise UserError(
                f"{sheet.place} has {len(sheet.header)} columns and no header. Add one, or give "
                "the number of the labels' column as `label_column`."
            )
        is_counter = len({row.cells[rest[0]] for row in rows}) == len(rows) > _FEW_ROWS
        column = None if is_counter else rest[0]  # a list's running numbers, or its checksums
    if column is not None:
        return partial(_label, sheet, column)
    rest = [place for place in rest if sheet.header[place]]
    is_binary = all(row.cells[place].lower() in _IS_SET for row in rows for place in rest)
    return partial(_one_hot, sheet, rest) if len(rest) > 1 and rows and is_binary else None


def _label(sheet: Sheet, column: int, row: TextRow) -> str | None:
    cell = row.cells[column]
    if cell.startswith("[") and (listed := _ONE_LABEL.fullmatch(cell)):
        return label_text(listed[2] or listed[3])
    if _SEVERAL_LABELS.fullmatch(cell):
        raise UserError(f"{sheet.where(row.line)} has the labels {cell[:80]}. Give one, as text.")
    return label_text(unguarded(cell))


def _one_hot(sheet: Sheet, places: list[int], row: TextRow) -> str | None:
    names = [sheet.header[place] for place in places if _IS_SET[row.cells[place].lower()]]
    if len(names) > 1:
        raise UserError(
            f"{sheet.where(row.line)} marks both {names[0]!r} and {names[1]!r}, and a sample has "
            "one class. Keep one, or set `label_column`."
        )
    return label_text(names[0]) if names else None


def _is_link(path: str) -> bool:
    return "://" in path and not path.startswith(("s3://", "gs://", "file://"))
