"""A run's folder: the grid that is current, and one Parquet file for each trial that has ended.

    run.json                       the grid, the resolved config and the library versions
    store/<key>.done.parquet       one trial: its summary, its tasks and its iterations
    store/<key>.failed.parquet
    {trials,tasks,iterations}.parquet   the current grid as flat tables, once a sweep has ended

Only the keys that run.json lists are ever read, so a result whose settings or images have since
changed is never shown. Its file stays, and counts again if the change is undone.
"""

import json
import platform
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from functools import cache
from importlib import metadata
from math import isfinite
from operator import itemgetter
from typing import Any, Literal, get_args, get_type_hints

import pyarrow as pa
import pyarrow.parquet as pq

from couq_dist.errors import UserError
from couq_dist.experiment.records import AXES, Cell, IterationRecord, Summary, TaskRecord, summarise
from couq_dist.io import parquet
from couq_dist.io.formats import RESULTS
from couq_dist.io.location import Location, Place

Row = dict[str, Any]
Level = Literal["trials", "tasks", "iterations"]
place_of = itemgetter(*AXES)  # tells a row's trial from all others of its run

_CELLS_AT_ONCE = 2000  # bounds the rows that are held as dictionaries
_LIBRARIES = (
    *("couq-dist", "numpy", "scipy", "scikit-learn", "faiss-cpu", "torch", "timm", "pillow"),
    *("pyarrow", "ray", "cupy-cuda13x", "cuml-cu13"),
)
_ARROW_TYPES: dict[Any, pa.DataType] = {
    int: pa.int64(),
    float: pa.float64(),
    float | None: pa.float64(),
    list[float] | None: pa.list_(pa.float64()),
    str: pa.string(),
    str | None: pa.string(),
}


@dataclass(frozen=True)
class Manifest:
    name: str
    config: Mapping[str, Any]
    versions: Mapping[str, str]
    cells: Sequence[Cell]


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _fields_of(record: type, names: Sequence[str] | None = None) -> list[pa.Field]:
    hints = get_type_hints(record)
    return [pa.field(name, _ARROW_TYPES[hints[name]]) for name in names or hints]


def _text_fields(*names: str) -> list[pa.Field]:
    return [pa.field(name, pa.string()) for name in names]


_PLACE = _fields_of(Cell, AXES)
SCHEMAS: dict[Level, pa.Schema] = {
    "trials": pa.schema(
        [*_PLACE, *_text_fields("status"), *_fields_of(Summary), *_text_fields("error", "key")]
    ),
    "tasks": pa.schema([*_PLACE, *_fields_of(TaskRecord), *_text_fields("key")]),
    "iterations": pa.schema([*_PLACE, *_fields_of(IterationRecord), *_text_fields("key")]),
}
_OUTCOME = [*(summary.name for summary in fields(Summary)), "error"]
_STORED = pa.schema(
    [
        *_fields_of(Summary),
        *_text_fields("error", "cell", "versions"),
        pa.field("tasks", pa.list_(pa.struct(_fields_of(TaskRecord)))),
        pa.field("iterations", pa.list_(pa.struct(_fields_of(IterationRecord)))),
    ]
)


def _place(cell: Cell) -> Row:
    return {axis: getattr(cell, axis) for axis in AXES}


def trial_row(cell: Cell, outcome: Row | None = None) -> Row:
    """A trial as `couq results` prints it. One with no outcome yet is pending."""
    status = "pending" if outcome is None else "done" if outcome["error"] is None else "failed"
    values = {name: outcome[name] if outcome else None for name in _OUTCOME}
    return {**_place(cell), "status": status, **values, "key": cell.key}


def _finite(record: TaskRecord | IterationRecord) -> Row:
    """NaN and infinity, which a user's method may report, become null: JSON has neither."""

    def is_finite(value: Any) -> bool:
        return value is None or all(map(isfinite, value if isinstance(value, list) else [value]))

    return {name: value if is_finite(value) else None for name, value in vars(record).items()}


def _parquet(batches: Iterable[pa.RecordBatch], schema: pa.Schema, **notes: object) -> pa.Buffer:
    stamped = parquet.versioned(schema, RESULTS, **notes)
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_batches(batches, stamped), sink, write_statistics=False)
    return sink.getvalue()


def _is_ours(file: Location) -> bool:
    with suppress(pa.ArrowException), file.filesystem.open_input_file(file.path) as stream:
        return "config" in parquet.notes(pq.read_schema(stream))
    return False


class ResultStore:
    """Reads and writes one run. Any number of readers may look on while a sweep writes."""

    def __init__(self, place: Place | Location) -> None:
        self.location = Location.of(place)
        self._manifest_file = self.location / "run.json"
        self._trial_folder = self.location / "store"

    def begin(self, name: str, config: Mapping[str, Any], cells: Sequence[Cell]) -> None:
        """Make this grid the current one."""
        manifest = Manifest(name, config, library_versions(), cells)
        content = json.dumps({"format": RESULTS.version, **asdict(manifest)}).encode()
        if self._manifest_file.exists():
            self.manifest()  # refuses to overwrite a newer format, or someone else's file
            if self._manifest_file.read() == content and self.finished() >= {c.key for c in cells}:
                return
        tables = [file for file in map(self._flat_file, get_args(Level)) if file.exists()]
        if foreign := next((file for file in tables if not _is_ours(file)), None):
            raise UserError(
                f"{foreign} is not from a sweep, and this one would replace it. "
                "Move it, or choose another folder."
            )
        for file in tables:
            file.delete()
        self._manifest_file.write(content)

    def finished(self) -> set[str]:
        """The keys that need not run again. A failed trial is not among them."""
        return {key for key, file in self._files().items() if ".done." in file.name}

    def write_done(
        self, cell: Cell, tasks: Sequence[TaskRecord], iterations: Sequence[IterationRecord]
    ) -> Row:
        """Store a trial, and return its row."""
        summary = vars(summarise([TaskRecord(**_finite(task)) for task in tasks]))
        records = {"tasks": list(map(_finite, tasks)), "iterations": list(map(_finite, iterations))}
        return self._write(cell, "done", {**summary, "error": None, **records})

    def write_failed(self, cell: Cell, error: str) -> Row:
        text = error.encode(errors="backslashreplace").decode()  # a file name need not be UTF-8
        return self._write(cell, "failed", {**dict.fromkeys(_OUTCOME), "error": text})

    def end(self) -> None:
        """Write the current grid as three flat tables, for tools that read Parquet."""
        missing = [level for level in get_args(Level) if not self._flat_file(level).exists()]
        if missing:
            manifest = self.manifest()
            notes = {"config": manifest.config, "versions": manifest.versions}
            batches: dict[Level, list[pa.RecordBatch]] = {level: [] for level in missing}
            for start in range(0, len(manifest.cells), _CELLS_AT_ONCE):
                cells = manifest.cells[start : start + _CELLS_AT_ONCE]
                for level, rows in self.read(cells, missing).items():
                    batches[level].append(pa.RecordBatch.from_pylist(rows, SCHEMAS[level]))
            for level, parts in batches.items():
                self._flat_file(level).write(_parquet(parts, SCHEMAS[level], **notes))

    def manifest(self) -> Manifest:
        file = self._manifest_file
        if not file.exists():
            raise UserError(
                f"{self.location} holds no run (it has no run.json). "
                "Give the `output` folder of a sweep, which is runs/<name> by default. "
                "A job's id needs --address."
            )
        try:
            stored = json.loads(file.read())
            RESULTS.check(stored["format"], file)
            cells = [Cell(**cell) for cell in stored["cells"]]
            return Manifest(stored["name"], stored["config"], stored["versions"], cells)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
            raise UserError(
                f"{file} is damaged, or is not from a sweep. Move it away and run the sweep again: "
                "finished trials are kept."
            ) from error

    def rows(self, level: Level = "trials") -> list[Row]:
        """The current grid, in its own order: a row for each trial, task or iteration."""
        return self.read(self.manifest().cells, [level])[level]

    def read(self, cells: Sequence[Cell], levels: Sequence[Level]) -> dict[Level, list[Row]]:
        """Several levels from one look at the folder, so that they agree while a sweep writes."""
        columns = [name for lv in levels for name in (_OUTCOME if lv == "trials" else [lv])]
        wanted = {cell.key for cell in cells}
        files = {key: file for key, file in self._files().items() if key in wanted}
        with ThreadPoolExecutor(1 if self.location.is_local else 32) as pool:
            contents = pool.map(Location.read, files.values())
            stored = {
                key: _parse(content, file, columns)
                for (key, file), content in zip(files.items(), contents, strict=True)
            }

        def rows_of(cell: Cell, level: Level) -> list[Row]:
            if level == "trials":
                return [trial_row(cell, stored.get(cell.key))]
            records = stored.get(cell.key, {}).get(level) or []
            return [{**_place(cell), **record, "key": cell.key} for record in records]

        return {level: [row for cell in cells for row in rows_of(cell, level)] for level in levels}

    def _flat_file(self, level: Level) -> Location:
        return self.location / f"{level}.parquet"

    def _files(self) -> dict[str, Location]:
        # A failure's file is never deleted, which could trip a reader: a success outranks it.
        files = self._trial_folder.children()
        return {
            file.name.removesuffix(suffix): file
            for suffix in (".failed.parquet", ".done.parquet")
            for file in files
            if file.name.endswith(suffix)
        }

    def _write(self, cell: Cell, status: str, outcome: Row) -> Row:
        origin = {"cell": json.dumps(asdict(cell)), "versions": json.dumps(library_versions())}
        file = self._trial_folder / f"{cell.key}.{status}.parquet"
        file.write(_parquet([pa.RecordBatch.from_pylist([outcome | origin], _STORED)], _STORED))
        return trial_row(cell, outcome)


def _parse(content: bytes, file: Location, columns: Sequence[str]) -> Row:
    try:
        table = pq.ParquetFile(pa.BufferReader(content))
        RESULTS.check(parquet.notes(table.schema_arrow)["format"], file)
        return table.read(columns, use_threads=False).to_pylist()[0]
    except (pa.ArrowException, OSError, KeyError) as error:
        raise UserError(
            f"{file} is damaged. Delete it, and the sweep will run that trial again."
        ) from error
