"""CSV files: read as people save them, and written so that a spreadsheet runs nothing."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from couq_dist.errors import UserError
from couq_dist.io.columns import find_column, plain
from couq_dist.io.location import Location, Place

_DELIMITERS = ",;\t|"
_TITLE_LINES = 30  # how far down the header may be
_FORMULA_MARKS = ("=", "+", "-", "@")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")

Columns = Mapping[str, Sequence[str]]


class SheetRow(NamedTuple):
    line: int
    values: dict[str, str]


def read_sheet(
    path: Place | Location, columns: Columns, optional: Collection[str] = ()
) -> list[SheetRow]:
    """The rows below the header as trimmed text, less the blank ones.

    `columns` gives the headers that each value may stand under, best first. An optional column
    that the file lacks is absent from every row's values.
    """
    file = Location.of(path)
    text = _read_text(file)
    delimiter, header_line, header = _find_header(file, text, columns, optional)
    places = {}
    for name, spellings in columns.items():
        if found := find_column(header, spellings):
            if [plain(cell) for cell in header].count(plain(found)) > 1:
                raise UserError(f"{file} has two columns called {found!r}. Rename one.")
            places[name] = header.index(found)

    rows = []
    for line, cells in _records(file, text, delimiter, header_line):
        if not cells or cells == header:  # files joined end to end repeat their header
            continue
        if len(cells) > len(header):
            raise UserError(
                f"{file}, line {line} has {len(cells)} values under {len(header)} headers. "
                f"Put a value that holds {delimiter!r} in double quotes."
            )
        cells += [""] * (len(header) - len(cells))
        rows.append(SheetRow(line, {name: cells[place] for name, place in places.items()}))
    return rows


def _read_text(file: Location) -> str:
    try:
        return file.read().decode("utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{file}, line {line} is not UTF-8 text. Save it as CSV UTF-8.") from None


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip().lstrip("\ufeff") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _find_header(
    file: Location, text: str, columns: Columns, optional: Collection[str]
) -> tuple[str, int, list[str]]:
    """The delimiter, number and cells of the first line that names the most columns."""
    required = [name for name in columns if name not in optional]
    lines = list(itertools.islice(io.StringIO(text, newline=""), _TITLE_LINES))
    candidates = []
    for (number, line), delimiter in itertools.product(enumerate(lines, 1), _DELIMITERS):
        reader = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
        cells = _trimmed(next(reader))
        named = {name for name, spellings in columns.items() if find_column(cells, spellings)}
        if named.issuperset(required):
            candidates.append(((len(named), -number, len(cells)), (delimiter, number, cells)))
    if not candidates:
        wanted = " and ".join(f"`{columns[name][0]}`" for name in required)
        first = next((line.strip()[:80] for line in lines if line.strip()), None)
        found = f"It starts with {first!r}" if first else "It is empty"
        raise UserError(f"{file} needs a header row with {wanted}. {found}.")
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _records(
    file: Location, text: str, delimiter: str, header_line: int
) -> Iterator[tuple[int, list[str]]]:
    # A strict reader finds an unclosed quote, but also refuses a space after a closing one.
    text = re.sub(f'" +(?=[{delimiter}\\r\\n]|$)', '"', text)
    lines = itertools.islice(io.StringIO(text, newline=""), header_line, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            yield line, _trimmed(cells)
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{file}, line {line}: {error}. Check its double quotes.") from None


def spreadsheet_text(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(value, str) or _NEGATIVE_NUMBER.fullmatch(value):
        return value
    return f"'{value}" if value.lstrip().startswith(_FORMULA_MARKS) else value


def unguarded(cell: str) -> str:
    """The cell without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip().startswith(_FORMULA_MARKS) else cell


def csv_text(rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(spreadsheet_text, columns))
    writer.writerows([spreadsheet_text(row[column]) for column in columns] for row in rows)
    return text.getvalue()
