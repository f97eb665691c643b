"""Embeddings as text: a numbered column for each dimension, or a list in one cell."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from couq_dist.data.source import Source
from couq_dist.data.sources import numbered
from couq_dist.data.sources.parts import BLOCK_ROWS, Part
from couq_dist.errors import UserError
from couq_dist.io import columns
from couq_dist.io.csv import Sheet, TextRow, unguarded

_BINARY = {"0", "1", "0.0", "1.0"}
_UNTIDY = re.compile('["\r\n\0\ufeff]')  # a stray quote, or files joined end to end

_Parsed = tuple[int, dict[str, list[str]], NDArray[np.float32]]


@dataclass
class SheetPart(Part):
    """Parsed once and held, since text is slow to parse."""

    texts_of: dict[str, list[str]]
    embeddings: NDArray[np.float32]

    def cells(self, column: str) -> Iterator[pa.Array]:
        yield pa.array([unguarded(text) or None for text in self.texts_of[column]], pa.string())

    def vectors(self, id_of: Callable[[int], str]) -> Iterator[NDArray[Any]]:
        for start in range(0, self.count, BLOCK_ROWS):
            yield self.embeddings[start : start + BLOCK_ROWS]


def embedding_columns(sheet: Sheet, source: Source) -> tuple[str, list[str]] | None:
    """The name and the columns of a sheet's embeddings, or None if it is a list of images."""
    head = [row.cells for row in itertools.islice(sheet.rows(), 20)]
    given = source.embedding_column
    if source.image_column or not sheet.has_header or not head:
        return None
    named = columns.find_column(sheet.header, [given] if given else columns.EMBEDDING)
    first = _cell_items(head[0][sheet.header.index(named)]) if named else []
    if named and len(first) > 1 and columns.NUMBER.match(first[0]):
        return named, [named]
    values = dict(zip(sheet.header, map(set, zip(*head, strict=True)), strict=True))
    numbers = [name for name in sheet.header if any(map(columns.NUMBER.match, values[name]))]
    in_families = (name for family in columns.numbered_columns(numbers).values() for name in family)
    if not given and all(values[name] <= _BINARY for name in in_families):  # one-hot labels
        return None
    found = numbered.choose_family(numbers, sheet.header, given, sheet.place)
    if given and not found:
        sheet.column(given)
        raise UserError(f"{sheet.place}: `embedding_column` names {given!r}, which holds no lists.")
    return found


def sheet_part(sheet: Sheet, data: list[str], split: str | None = None) -> SheetPart:
    """`data` are the columns of its embeddings, if it has any."""
    for name in set(data).difference(sheet.header):
        raise UserError(f"{sheet.place} has no column {name!r}, as the other tables do.")
    others = list(dict.fromkeys(name for name in sheet.header if name not in data))
    for name in others:
        if columns.plain(name) in map(columns.plain, (*columns.ID, *columns.LABEL)):
            sheet.column(name)  # refuses two of one name
    count, texts, embeddings = _at_once(sheet, data, others) or _by_row(sheet, data, others)
    index = [name for name in sheet.header[:1] if name in ("", "Unnamed: 0")]
    return SheetPart(sheet.place, count, others, texts, embeddings, split=split, index=index)


def _at_once(sheet: Sheet, data: list[str], others: list[str]) -> _Parsed | None:
    """None unless the rows are tidy. Arrow neither mends a row nor says on which line it is."""
    if not sheet.parse or len(data) < 2 or len(data) + len(others) < len(sheet.header):
        return None
    try:
        table = sheet.parse(data)
    except pa.ArrowInvalid:
        return None
    texts = {name: list(map(str.strip, table[name].to_pylist())) for name in others}
    if any(_UNTIDY.search("".join(cells)) for cells in texts.values()):
        return None
    return len(table), texts, np.column_stack([table[name].to_numpy() for name in data])


def _by_row(sheet: Sheet, data: list[str], others: list[str]) -> _Parsed:
    place_of = {name: place for place, name in enumerate(sheet.header)}
    pick = itemgetter(*(place_of[name] for name in data)) if data else None
    texts: dict[str, list[str]] = {name: [] for name in others}
    vectors: list[NDArray[np.float32]] = []
    count = 0
    for count, row in enumerate(sheet.rows(), 1):  # noqa: B007
        for name in others:
            texts[name].append(row.cells[place_of[name]])
        if pick:
            vectors.append(_vector(sheet, row, pick(row.cells)))
            if len(vectors[-1]) != len(vectors[0]):
                raise UserError(
                    f"{sheet.where(row.line)} has {len(vectors[-1])} values, where others have "
                    f"{len(vectors[0])}. Remove that row, or embed it again."
                )
    return count, texts, np.stack(vectors) if vectors else np.empty((0, 0), np.float32)


def _cell_items(cell: str) -> list[str]:
    """The numbers in a list as Python prints it, also a tuple or a list of NumPy's numbers."""
    bare = re.sub(r"np\.float\d+|[()]", "", cell) if "(" in cell else cell
    return bare.strip("[] ").replace(",", " ").split()


def _vector(sheet: Sheet, row: TextRow, cells: str | tuple[str, ...]) -> NDArray[np.float32]:
    values = _cell_items(cells) if isinstance(cells, str) else cells
    try:
        with np.errstate(over="ignore"):
            try:
                return np.array(values, dtype=np.float32)
            except ValueError:  # An embedding has no thousands, so a comma is a decimal one.
                return np.array([value.replace(",", ".") for value in values], dtype=np.float32)
    except ValueError as error:
        raise UserError(
            f"{sheet.where(row.line)} has an embedding that is not all numbers ({error}). "
            "Write every value out, or save the table as Parquet."
        ) from None
