"""The columns of results, and the rows that a stored trial gives at each level."""

from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Literal, get_type_hints

import pyarrow as pa

from couq_dist.experiment.records import (
    AXES,
    TOTALS,
    Cell,
    ClassRecord,
    Confusion,
    IterationRecord,
    TaskRecord,
)

Row = dict[str, Any]
Level = Literal["trials", "tasks", "iterations", "classes"]
place_of = itemgetter(*AXES)  # tells a row's trial from all others of its run

_ARROW_TYPES: dict[Any, pa.DataType] = {
    int: pa.int64(),
    float: pa.float64(),
    float | None: pa.float64(),
    list[float] | None: pa.list_(pa.float64()),
    str: pa.string(),
    str | None: pa.string(),
    list[str] | None: pa.list_(pa.string()),
    list[Confusion]: pa.list_(pa.struct({"predicted": pa.string(), "count": pa.int64()})),
}


def _fields_of(record: type, names: Iterable[str] | None = None) -> list[pa.Field]:
    hints = get_type_hints(record)
    return [pa.field(name, _ARROW_TYPES[hints[name]]) for name in names or hints]


def _text_fields(*names: str) -> list[pa.Field]:
    return [pa.field(name, pa.string()) for name in names]


_PLACE = _fields_of(Cell, AXES)
_TOTALS = _fields_of(TaskRecord, TOTALS)
_TASK = _fields_of(
    TaskRecord,
    (name for name in get_type_hints(TaskRecord) if name not in ("measures", "by_class")),
)
_ITERATION, _CLASS = _fields_of(IterationRecord), _fields_of(ClassRecord)


def stored_fields(measures: Iterable[str]) -> dict[Level, list[pa.Field]]:
    """What a trial's file holds for each level."""
    measured = [pa.field(name, pa.float64()) for name in measures]
    return {
        "trials": [*measured, *_TOTALS, *_text_fields("error")],
        "tasks": [_TASK[0], *measured, *_TASK[1:]],
        "iterations": _ITERATION,
        "classes": _CLASS,
    }


def file_schema(measures: Iterable[str]) -> pa.Schema:
    """One row: the trial's outcome and origin, and a list for each other level."""
    levels = stored_fields(measures)
    outcome = levels.pop("trials")
    lists = [pa.field(level, pa.list_(pa.struct(fields))) for level, fields in levels.items()]
    return pa.schema([*outcome, *_text_fields("cell", "versions"), *lists])


class Columns:
    """Those of one grid. They follow from its measures, and from the settings that it varies."""

    def __init__(self, cells: Sequence[Cell], measures: Iterable[str]) -> None:
        self.stored = stored_fields(measures)
        taken = {*AXES, "status", "key", *(f.name for own in self.stored.values() for f in own)}
        taken |= {"done", "failed", "pending", "rank", "shared"}
        self._values: dict[str, list[Any]] = {}
        for cell in cells:
            for name, value in cell.varied.items():
                self._values.setdefault(name, []).append(value)
        self.settings = {f"setting_{n}" if n in taken else n: n for n in self._values}
        """The name of each varied setting, by its column."""
        self._types = {name: _common_type(values) for name, values in self._values.items()}

    def schema(self, level: Level) -> pa.Schema:
        settings = [pa.field(column, self._types[name]) for column, name in self.settings.items()]
        status = _text_fields("status") if level == "trials" else []
        return pa.schema([*_PLACE, *settings, *status, *self.stored[level], *_text_fields("key")])

    def rows(self, cell: Cell, level: Level, stored: Mapping[str, Any] | None) -> list[Row]:
        """A trial with nothing `stored` is pending. What an older file lacks is null."""
        place = {axis: getattr(cell, axis) for axis in AXES}
        for column, name in self.settings.items():
            value = cell.varied.get(name)
            is_text = value is not None and self._types[name] == pa.string()
            place[column] = str(value) if is_text else value
        if level == "trials":
            failed = stored is not None and stored["error"] is not None
            place["status"] = "pending" if stored is None else "failed" if failed else "done"
        records = [stored or {}] if level == "trials" else (stored or {}).get(level) or []
        names = [field.name for field in self.stored[level]]
        return [
            {**place, **{name: record.get(name) for name in names}, "key": cell.key}
            for record in records
        ]


def _common_type(values: Sequence[Any]) -> pa.DataType:
    kinds = {type(value) for value in values if value is not None}
    for allowed, common in (
        ({bool}, pa.bool_()),
        ({int}, pa.int64()),
        ({int, float}, pa.float64()),
    ):
        if kinds <= allowed:
            return common
    return pa.string()
