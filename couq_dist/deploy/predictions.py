"""Rows of predictions, written as they come: CSV, Parquet or JSON Lines."""

import csv
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from couq_dist.errors import UserError
from couq_dist.io.csv import csv_text
from couq_dist.io.csv_table import csv_lines
from couq_dist.io.files import suffix
from couq_dist.io.location import Location, Place

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "label": pa.string(),
        "novelty": pa.float32(),
        "is_novel": pa.bool_(),
        "confidence": pa.float32(),
        "version": pa.int32(),
        "threshold": pa.float32(),
    }
)
_FIRST_RELEASE = SCHEMA.names[:4]
_HEAD_BYTES = 2**16
_GROUP_ROWS = 2**17


@dataclass
class Counts:
    """How many samples were predicted, and how many of them look novel."""

    samples: int = 0
    novel: int = 0

    def __str__(self) -> str:
        share = self.novel / max(self.samples, 1)
        return f"{self.novel:,} of {self.samples:,} samples ({share:.1%}) look novel."


def as_rows(table: pa.Table) -> list[dict[str, Any]]:
    """Python's values, with no more digits than float32 has."""
    for place, column in enumerate(table.schema):
        if column.type == pa.float32():
            shortest = table[place].cast(pa.string()).cast(pa.float64())
            table = table.set_column(place, column.name, shortest)
    return table.to_pylist()


def check_output(output: Place | None) -> None:
    """Raise unless the file is new, or holds only what `predict` wrote."""
    if output is None:
        return
    file = Location.of(output)
    if (kind := suffix(file.name)) not in _FORMATS:
        raise UserError(f"--output is {output}. End the name in {', '.join(_FORMATS)}.")
    if not file.exists():
        return
    try:
        with file.filesystem.open_input_file(file.path) as stream:
            columns = _FORMATS[kind][1](stream) if stream.size() else SCHEMA.names
    except (OSError, ValueError, TypeError, csv.Error):
        columns = []
    if columns not in (SCHEMA.names, _FIRST_RELEASE):
        fault = "has been edited" if "is_novel" in str(columns) else "is not a file of predictions"
        raise UserError(f"{output} exists, and {fault}. Choose another name, or delete it.")


def write_tables(tables: Iterable[pa.Table], output: Place | None) -> Counts:
    """Write a file, which appears whole or not at all, or else CSV to standard output."""
    counts = Counts()

    def counted() -> Iterator[pa.Table]:
        for table in tables:
            counts.samples += len(table)
            counts.novel += pc.sum(table["is_novel"], min_count=0).as_py()
            yield table

    with _opened(output) as stream:
        kind = ".csv" if output is None else suffix(Location.of(output).name)
        _FORMATS[kind][0](counted(), stream)
    return counts


class _StandardOutput:
    def write(self, content: bytes) -> None:
        sys.stdout.write(content.decode())  # a notebook's takes only text


@contextmanager
def _opened(output: Place | None) -> Iterator[Any]:
    if output is None:
        yield _StandardOutput()
        return
    with Location.of(output).writing() as stream:
        yield stream


def _write_csv(tables: Iterable[pa.Table], stream: Any) -> None:
    for number, table in enumerate(tables):
        header = "" if number else csv_text([], SCHEMA.names)
        stream.write((header + csv_lines(table)).encode())


def _write_json_lines(tables: Iterable[pa.Table], stream: Any) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    for table in tables:
        if pc.any(pc.is_inf(table["threshold"])).as_py():  # for which JSON has no number
            table = table.drop_columns("threshold").append_column("threshold", pa.nulls(len(table)))
        stream.write("".join(f"{encode(row)}\n" for row in as_rows(table)).encode())


def _write_parquet(tables: Iterable[pa.Table], stream: Any) -> None:
    with pq.ParquetWriter(stream, SCHEMA) as writer:
        group = SCHEMA.empty_table()
        for table in tables:
            if len(group) >= _GROUP_ROWS:
                writer.write_table(group)
                group = SCHEMA.empty_table()
            group = pa.concat_tables([group, table])
        writer.write_table(group)


def _json_columns(stream: pa.NativeFile) -> list[str]:
    return list(json.loads(stream.read(_HEAD_BYTES).partition(b"\n")[0]))


def _csv_columns(stream: pa.NativeFile) -> list[str]:
    """With one more, if a row has a value past the header."""
    lines = csv.reader(io.TextIOWrapper(stream, "utf-8-sig", newline=""))
    header = next(lines, [])
    is_wider = "is_novel" in header and any(any(cells[len(header) :]) for cells in lines)
    return [*header, ""] if is_wider else header


# For each suffix, how to write it, and how to read the columns of a file that is there.
_FORMATS: dict[str, tuple[Callable[..., None], Callable[[pa.NativeFile], list[str]]]] = {
    ".csv": (_write_csv, _csv_columns),
    ".parquet": (_write_parquet, lambda stream: pq.read_schema(stream).names),
    ".jsonl": (_write_json_lines, _json_columns),
}
