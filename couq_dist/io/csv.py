"""CSV files: read as people save them, and written so that a spreadsheet runs nothing."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv as arrow_csv

from couq_dist.errors import UserError
from couq_dist.io.columns import choose_column, plain
from couq_dist.io.kinds import other_kind

_DELIMITERS = ",;\t|"
_SPACES = " "
_TITLE_LINES = 30  # how far down the header may be
_FORMULA_MARKS = ("=", "+", "-", "@")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_FILE_THEN_REST = re.compile(r"(.*?\.[A-Za-z]\w{1,3}|\S+)\s+(.*)")


class TextRow(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """Rows of trimmed text, none blank, each as long as the header."""

    place: str
    header: list[str]
    rows: Callable[[], Iterator[TextRow]]
    has_header: bool = True
    """If not, the columns are called 1, 2, …"""
    unit: str = "line"
    parse: Callable[[Collection[str]], pa.Table] | None = None
    """All rows at once, with these columns as numbers. Any untidy row is an `ArrowInvalid`."""

    def where(self, line: int) -> str:
        return f"{self.place}, {self.unit} {line}"

    def column(self, given: str | None, usual: Sequence[str] = ()) -> int | None:
        """The place of the column that the user named, or else of one with a usual name."""
        found = choose_column(self.header, given, usual, self.place)
        if found is None:
            return None
        if [plain(cell) for cell in self.header].count(plain(found)) > 1:
            raise UserError(f"{self.place} has two columns called {found!r}. Rename one.")
        return self.header.index(found)


def read_csv(
    content: bytes,
    place: str,
    named: Callable[[list[str]], int],
    is_key: Callable[[str], bool],
) -> Sheet:
    """The sheet whose header is the first line with the most columns that are `named` usefully.

    Without such a line, the rows begin at the first one with a cell that `is_key`.
    """
    lines = list(itertools.islice(_lines(content, place), _TITLE_LINES))
    splits = {mark: [_cells(line, mark) for line in lines] for mark in _DELIMITERS}
    rank, start, mark = max(
        ((named(cells), -number, len(cells)), number, mark)
        for mark, split in splits.items()
        for number, cells in enumerate(split or [[]])
    )
    if rank[0]:
        header = splits[mark][start]
        rows = partial(_rows, content, place, mark, start + 1, header)
        return Sheet(place, header, rows, parse=partial(_parse, content, mark, start + 1, header))

    splits[_SPACES] = [_cells(line, _SPACES) for line in lines]
    keyed = {
        mark: [number for number, cells in enumerate(rows) if any(map(is_key, cells))]
        for mark, rows in splits.items()
    }
    shapes = [
        (len(numbers), max(len(splits[mark][number]) for number in numbers), mark != _SPACES, mark)
        for mark, numbers in keyed.items()
        if numbers
    ]
    if not shapes:
        first = next((line.strip()[:80] for line in lines if line.strip()), None)
        found = f"It starts with {first!r}" if first else "It is empty"
        raise UserError(
            f"{place} needs a header row that names its columns, such as `id`. {found}."
        )
    _, width, _, mark = max(shapes)
    start = keyed[mark][0]
    header = next(filter(None, reversed(splits[mark][:start])), [])
    if not (has_header := len(header) >= width):
        header = [str(number + 1) for number in range(width)]
    return Sheet(place, header, partial(_rows, content, place, mark, start, header), has_header)


def _parse(
    content: bytes, mark: str, start: int, header: list[str], numbers: Collection[str]
) -> pa.Table:
    types = dict.fromkeys(header, pa.string()) | dict.fromkeys(numbers, pa.float32())
    return arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(skip_rows=start, column_names=header, block_size=2**24),
        arrow_csv.ParseOptions(delimiter=mark),
        arrow_csv.ConvertOptions(column_types=types, null_values=[]),
    )


def _lines(content: bytes, place: str) -> Iterator[str]:
    if content and (reason := other_kind(content)):
        raise UserError(f"Cannot read {place}: {reason}.")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if is_utf16 else "utf-8-sig"
    text = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace", newline="")
    for number, line in enumerate(text, 1):
        if "\0" in line or ("\ufffd" in line and "\ufffd".encode() not in content):
            raise UserError(f"{place}, line {number} is not UTF-8 text. Save it as CSV UTF-8.")
        yield line


def _cells(line: str, mark: str) -> list[str]:
    if mark != _SPACES:
        with suppress(csv.Error):
            return _trimmed(next(csv.reader([line], delimiter=mark, skipinitialspace=True), []))
        return []
    # A file's name and a class's name may both hold spaces, but numbers are cells of their own.
    if not (parts := _FILE_THEN_REST.fullmatch(line := line.strip())):
        return _trimmed([line])
    rest = parts[2].split()
    has_numbers = any(re.fullmatch(r"-?[\d.]+", word) for word in rest)
    return [parts[1], *rest] if has_numbers else [parts[1], parts[2]]


def _trimmed(cells: list[str]) -> list[str]:
    cells = list(map(str.strip, cells))
    if cells:  # files joined end to end keep their byte-order marks
        cells[0] = cells[0].lstrip("\ufeff")
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _rows(
    content: bytes, place: str, mark: str, start: int, header: list[str]
) -> Iterator[TextRow]:
    for line, cells in _records(content, place, mark, start):
        if not cells or cells == header:  # files joined end to end repeat their header
            continue
        if len(cells) > len(header):
            raise UserError(
                f"{place}, line {line} has {len(cells)} values under {len(header)} headers. "
                f"Put a value that holds {mark!r} in double quotes."
            )
        yield TextRow(line, cells + [""] * (len(header) - len(cells)))


def _records(content: bytes, place: str, mark: str, start: int) -> Iterator[TextRow]:
    lines = itertools.islice(_lines(content, place), start, None)
    if mark == _SPACES:
        yield from (TextRow(n, _cells(text, mark)) for n, text in enumerate(lines, start + 1))
        return
    # A strict reader finds an unclosed quote, but also refuses a space after a closing one.
    spaced_quote = re.compile(f'" +(?=[{mark}\\r\\n]|$)')
    tidied = (spaced_quote.sub('"', text) for text in lines)
    reader = csv.reader(tidied, delimiter=mark, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield TextRow(line, _trimmed(cells))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{place}, line {line}: {error}. Check its double quotes.") from None


def spreadsheet_text(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(value, str) or _NEGATIVE_NUMBER.fullmatch(value):
        return value
    return f"'{value}" if value.lstrip().startswith(_FORMULA_MARKS) else value


def unguarded(cell: str) -> str:
    """The cell without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip().startswith(_FORMULA_MARKS) else cell


def csv_text(rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> str:
    lines: list[str] = []
    # The writer quotes a lone carriage return only if lines end in one.
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n")
    writer.writerow(map(spreadsheet_text, columns))
    writer.writerows([spreadsheet_text(row[column]) for column in columns] for row in rows)
    return "".join(f"{line[:-2]}\n" for line in lines)
