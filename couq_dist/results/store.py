"""A run's folder: the grid that is current, and one Parquet file for each trial that has ended.

    run.json                       the grid, the resolved config and the library versions
    store/<key>.done.parquet       one trial: its summary, tasks, iterations and classes
    store/<key>.failed.parquet
    <level>.parquet                the current grid as flat tables, once a sweep has ended

Only the keys that run.json lists are ever read, so a result whose settings or images have since
changed is never shown. Its file stays, and counts again if the change is undone.
"""

import json
import platform
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from importlib import metadata
from math import isfinite
from numbers import Real
from typing import Any, get_args

import pyarrow as pa
import pyarrow.parquet as pq

from couq_dist.errors import UserError
from couq_dist.experiment.measures import MEASURES, Measure
from couq_dist.experiment.records import Cell, IterationRecord, MeasureInfo, TaskRecord, summarise
from couq_dist.io import parquet
from couq_dist.io.formats import RESULTS
from couq_dist.io.location import Location, Place
from couq_dist.results.schemas import Columns, Level, Row, file_schema

_CELLS_AT_ONCE = 2000  # bounds the rows that are held as dictionaries
_LIBRARIES = (
    *("couq-dist", "numpy", "scipy", "scikit-learn", "faiss-cpu", "torch", "timm", "pillow"),
    *("pyarrow", "ray", "cupy-cuda13x", "cuml-cu13"),
)


@dataclass(frozen=True)
class Manifest:
    name: str
    config: Mapping[str, Any]
    versions: Mapping[str, str]
    cells: Sequence[Cell]
    measures: Mapping[str, MeasureInfo]
    configs: Mapping[str, Mapping[str, Any]]  # by the name of the run: several, once merged

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.cells, self.measures)


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _finite(values: Mapping[str, Any]) -> Row:
    """NaN and infinity, which a user's method may report, become null: JSON has neither."""

    def is_finite(value: Any) -> bool:
        items = value if isinstance(value, list) else [value]
        return all(isfinite(item) for item in items if isinstance(item, Real))

    return {name: value if is_finite(value) else None for name, value in values.items()}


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

    def begin(
        self,
        name: str,
        config: Mapping[str, Any],
        cells: Sequence[Cell],
        measures: Mapping[str, Measure] = MEASURES,
    ) -> None:
        """Make this grid the current one."""
        manifest = {
            "format": RESULTS.version,
            "name": name,
            "config": config,
            "versions": library_versions(),
            "cells": [vars(cell) for cell in cells],
            "measures": {column: vars(measure.info()) for column, measure in measures.items()},
        }
        content = json.dumps(manifest).encode()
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
        return {key for key, file in _files([self]).items() if ".done." in file.name}

    def write_done(
        self,
        cell: Cell,
        tasks: Sequence[TaskRecord],
        iterations: Sequence[IterationRecord],
        measures: Mapping[str, MeasureInfo] = MEASURES,
    ) -> Row:
        """Store a trial, and return its row."""
        tasks = [replace(task, measures=_finite(task.measures)) for task in tasks]
        records = {
            "tasks": [_finite(vars(task)) | task.measures for task in tasks],
            "iterations": [_finite(vars(iteration)) for iteration in iterations],
            "classes": [vars(record) for task in tasks for record in task.by_class or []],
        }
        outcome = {**vars(summarise(tasks, measures)), "error": None, **records}
        return self._write(cell, "done", outcome, measures)

    def write_failed(self, cell: Cell, error: str) -> Row:
        text = error.encode(errors="backslashreplace").decode()  # a file name need not be UTF-8
        return self._write(cell, "failed", {"error": text}, MEASURES)

    def end(self) -> None:
        """Write the current grid as flat tables, for tools that read Parquet."""
        missing = [level for level in get_args(Level) if not self._flat_file(level).exists()]
        if missing:
            manifest = self.manifest()
            schema = manifest.columns.schema
            notes = {"config": manifest.config, "versions": manifest.versions}
            batches: dict[Level, list[pa.RecordBatch]] = {level: [] for level in missing}
            for start in range(0, len(manifest.cells), _CELLS_AT_ONCE):
                cells = manifest.cells[start : start + _CELLS_AT_ONCE]
                for level, rows in read([self], manifest, cells, missing).items():
                    batches[level].append(pa.RecordBatch.from_pylist(rows, schema(level)))
            for level, parts in batches.items():
                self._flat_file(level).write(_parquet(parts, schema(level), **notes))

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
            own = {name: MeasureInfo(**info) for name, info in stored.get("measures", {}).items()}
            measures = {name: measure.info() for name, measure in MEASURES.items()} | own
            name, config = stored["name"], stored["config"]
            return Manifest(name, config, stored["versions"], cells, measures, {name: config})
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
            raise UserError(
                f"{file} is damaged, or is not from a sweep. Move it away and run the sweep again: "
                "finished trials are kept."
            ) from error

    def rows(self, level: Level = "trials") -> list[Row]:
        """The current grid, in its own order: a row for each trial, task, iteration or class."""
        manifest = self.manifest()
        return read([self], manifest, manifest.cells, [level])[level]

    def _flat_file(self, level: Level) -> Location:
        return self.location / f"{level}.parquet"

    def _write(self, cell: Cell, status: str, outcome: Row, measures: Iterable[str]) -> Row:
        origin = {"cell": json.dumps(asdict(cell)), "versions": json.dumps(library_versions())}
        file, schema = self._trial_folder / f"{cell.key}.{status}.parquet", file_schema(measures)
        file.write(_parquet([pa.RecordBatch.from_pylist([outcome | origin], schema)], schema))
        return Columns([cell], measures).rows(cell, "trials", outcome)[0]


def _files(stores: Sequence[ResultStore]) -> dict[str, Location]:
    # A failure's file is never deleted, which could trip a reader: a success outranks it.
    files = [file for store in stores for file in store._trial_folder.children()]
    return {
        file.name.removesuffix(suffix): file
        for suffix in (".failed.parquet", ".done.parquet")
        for file in files
        if file.name.endswith(suffix)
    }


def read(
    stores: Sequence[ResultStore],
    manifest: Manifest,
    cells: Sequence[Cell],
    levels: Sequence[Level],
) -> dict[Level, list[Row]]:
    """Several levels from one look at the folders, so that they agree while a sweep writes."""
    columns, wanted = manifest.columns, {cell.key for cell in cells}
    names = [*(f.name for f in columns.stored["trials"]), *(lv for lv in levels if lv != "trials")]
    files = {key: file for key, file in _files(stores).items() if key in wanted}
    with ThreadPoolExecutor(1 if all(store.location.is_local for store in stores) else 32) as pool:
        contents = pool.map(Location.read, files.values())
        stored = {
            key: _parse(content, file, names)
            for (key, file), content in zip(files.items(), contents, strict=True)
        }
    return {
        level: [row for cell in cells for row in columns.rows(cell, level, stored.get(cell.key))]
        for level in levels
    }


def _parse(content: bytes, file: Location, columns: Sequence[str]) -> Row:
    try:
        table = pq.ParquetFile(pa.BufferReader(content))
        schema = table.schema_arrow
        RESULTS.check(parquet.notes(schema)["format"], file)
        present = [name for name in schema.names if name in columns]
        return table.read(present, use_threads=False).to_pylist()[0]
    except (pa.ArrowException, OSError, KeyError) as error:
        raise UserError(
            f"{file} is damaged. Delete it, and the sweep will run that trial again."
        ) from error
