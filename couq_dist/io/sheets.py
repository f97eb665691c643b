"""A file of rows as a sheet of text, whether it is CSV, JSON or Parquet."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from couq_dist.errors import UserError
from couq_dist.io import files, parquet
from couq_dist.io.columns import EMBEDDING, IMAGE, find_column
from couq_dist.io.csv import Sheet, TextRow, read_csv
from couq_dist.io.kinds import other_kind

_JSON = (".json", ".jsonl", ".ndjson", ".manifest")
MARKUP = (".xml", ".yaml", ".yml")
_EXPORT = "Export the labels as CSV, with the columns `path` and `label`."
_TWO_RECORDS = re.compile(rb"\s*\{.*\}\s*\n\{")
SUFFIXES = (".csv", ".tsv", ".txt", ".lst", *_JSON)


def read_sheet(
    content: bytes, place: str, named: Callable[[list[str]], int], is_key: Callable[[str], bool]
) -> Sheet:
    """By the suffix of `place`. `named` and `is_key` find where a CSV file's rows begin."""
    suffix = files.suffix(place.partition("?")[0] if "://" in place else place)
    if suffix in MARKUP:
        raise UserError(f"{place} is not CSV or JSON. {_EXPORT}")
    if suffix not in (*_JSON, *parquet.SUFFIXES):
        return read_csv(content, place, named, is_key)
    is_lines = suffix in _JSON[1:] or _TWO_RECORDS.match(content)  # Spark calls them .json
    try:
        if suffix in parquet.SUFFIXES:
            records = _parquet_records(content)
        elif is_lines:
            lines = content.splitlines()
            records = [_json_line(line, number) for number, line in enumerate(lines, 1)]
        else:
            records = _records(_from_columns(_unwrapped(json.loads(content))))
    except (ValueError, OSError, RecursionError) as error:
        raise UserError(f"Cannot read {place}: {other_kind(content) or error}.") from None
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise UserError(
            f"{place} is neither a list of records nor a map from images to labels. {_EXPORT}"
        )
    header = list(dict.fromkeys(key for record in records for key in record))
    return Sheet(
        place, header, partial(_rows, records, header), unit="line" if is_lines else "record"
    )


def _parquet_records(content: bytes) -> list[dict[str, Any]]:
    """Less the values of images and embeddings, which are large and are no labels."""
    table = pq.ParquetFile(pa.BufferReader(content))
    bulky = [
        f.name for f in table.schema_arrow if re.search("binary|<.*(float|double)", str(f.type))
    ]
    plain = [name for name in table.schema_arrow.names if name not in bulky]
    return [record | dict.fromkeys(bulky) for record in table.read(plain).to_pylist()]


def _json_line(line: bytes, number: int) -> Any:
    try:
        return json.loads(line) if line.strip() else {}
    except json.JSONDecodeError as error:
        raise ValueError(f"line {number} is not JSON: {error.msg}") from None


def _unwrapped(content: Any) -> Any:
    """The records in the likes of {"version": 1, "data": [{…}, {…}]}."""
    lists = (
        [x for x in content.values() if isinstance(x, list)] if isinstance(content, dict) else []
    )
    return lists[0] if len(lists) == 1 and lists[0] and isinstance(lists[0][0], dict) else content


def _from_columns(content: Any) -> Any:
    """A list or a map for each column, as a data frame is saved, becomes records."""
    if not isinstance(content, dict) or not find_column(list(content), (*IMAGE, *EMBEDDING)):
        return content
    columns = [dict(enumerate(x)) if isinstance(x, list) else x for x in content.values()]
    if not all(isinstance(x, dict) and x.keys() == columns[0].keys() for x in columns):
        return content
    return [dict(zip(content, (x[row] for x in columns), strict=True)) for row in columns[0]]


def _records(content: Any) -> Any:
    """Records as they are, or made from a map or from pairs, whose numbers may index `classes`."""
    classes: list[Any] = []
    if isinstance(content, dict) and isinstance(content.get("labels"), dict | list):
        classes, content = content.get("classes") or [], content["labels"]
    if isinstance(content, dict) and not any(isinstance(v, list) for v in content.values()):
        content = [list(pair) for pair in content.items()]
    if not isinstance(content, list) or not all(
        isinstance(x, list) and len(x) == 2 for x in content
    ):
        return content
    records = [{**(v if isinstance(v, dict) else {"label": v}), "file_name": k} for k, v in content]
    for record in records:
        if isinstance(code := record.get("label"), int) and 0 <= code < len(classes):
            record["label"] = classes[code]
    return records


def _rows(records: list[dict[str, Any]], header: list[str]) -> Iterator[TextRow]:
    for number, record in enumerate(records, 1):
        if any(cells := [_text(record.get(name)) for name in header]):
            yield TextRow(number, cells)


def _text(value: Any) -> str:
    if isinstance(value, list) and len(value) < 2:
        return _text(value[0]) if value else ""
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else str(value).strip()
