"""Embeddings that a user brings: the rules that hold for every kind of file."""

import itertools
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from couq_dist.data.backbone import Recipe
from couq_dist.data.names import label_text
from couq_dist.data.samples import PackedIds, Samples, repeats, split_named
from couq_dist.data.source import Source
from couq_dist.errors import UserError
from couq_dist.io import columns
from couq_dist.io.location import Location
from couq_dist.io.parquet import Vectors

logger = logging.getLogger(__name__)

BLOCK_ROWS = 4096
_EMBEDDING_STEMS = (*columns.EMBEDDING[:-1], "emb", "feat", "dim")
_SHORT_STEMS = ("", "x", "f", "v", "z", "e", "d")
ROW_NUMBERS = "#"
"""The `id_column` that stands for them."""


@dataclass
class Part(ABC):
    """One file of a table. It holds nothing open."""

    place: str
    count: int
    columns: list[str]
    """All but those of its embeddings or images."""
    split: str | None = field(default=None, kw_only=True)
    """By the file's name."""
    index: list[str] = field(default_factory=list, kw_only=True)
    """The columns that were a data frame's index."""
    class_names: dict[str, list[str]] = field(default_factory=dict, kw_only=True)
    """What the numbers in some columns stand for."""
    notes: dict[str, Any] = field(default_factory=dict, kw_only=True)
    """What this package noted, if it wrote the file."""

    @abstractmethod
    def cells(self, column: str) -> Iterator[pa.Array]:
        """A column, some rows at a time."""

    @abstractmethod
    def vectors(self, id_of: Callable[[int], str]) -> Iterator[NDArray[Any]]:
        """The embeddings as they are stored, some rows at a time. `id_of` names a faulty row."""

    def column(self, given: str | None, usual: Sequence[str] = ()) -> str | None:
        return columns.choose_column(self.columns, given, usual, self.place)

    def scalars(self, column: str) -> Iterator[pa.Array]:
        for block in self.cells(column):
            if pa.types.is_nested(block.type):
                raise UserError(
                    f"{self.place}: {column!r} holds {block.type}, not one text or number a row."
                )
            yield block.dictionary_decode() if pa.types.is_dictionary(block.type) else block

    def texts(
        self, column: str | None, read: Callable[[Any], str | None] = label_text
    ) -> Iterator[str | None]:
        """Each cell as text, with equal ones sharing a string. No column gives only None."""

        def converted(block: pa.Array) -> Iterator[str | None]:
            values = block.to_pylist()
            return map({value: read(value) for value in set(values)}.__getitem__, values)

        if column is None:
            return itertools.repeat(None, self.count)
        return itertools.chain.from_iterable(map(converted, self.scalars(column)))


@dataclass(frozen=True)
class Rows:
    """The ids, labels, splits and groups in some parts."""

    parts: Sequence[Part]
    source: Source
    origin: str

    @cached_property
    def id_column(self) -> str | None:
        """As it is named or usual, or else the likeliest whose first values are all distinct."""
        if self.source.id_column == ROW_NUMBERS:
            return None
        if named := self.parts[0].column(self.source.id_column, columns.ID):
            return named
        first = self.parts[0]
        likely = (columns.find_column(first.columns, [name]) for name in columns.LIKELY_ID)
        numbers_will_do = [*(name for name in likely if name is not None), *first.index]
        for column in dict.fromkeys([*numbers_will_do, *first.columns]):
            if column not in self._unused:
                continue
            with suppress(UserError):  # not one value a row
                parts = [part for part in self.parts[:2] if column in part.columns]
                heads = [block for p in parts for block in itertools.islice(p.scalars(column), 1)]
                values = [value for head in heads for value in head.to_pylist()]
                is_text = all(isinstance(value, str) and value for value in values)
                is_text = is_text and not all(map(_is_number, values))
                are_distinct = None not in values and len(set(values)) == len(values) > 0
                if are_distinct and (is_text or column in numbers_will_do):
                    if column not in numbers_will_do:
                        logger.warning(f"{self.origin}: taking the ids from {column!r}.")
                    return column
        return None

    def ids(self, column: str | None) -> Iterator[pa.Array]:
        """As text, some rows at a time. A row without one has its number."""
        start = 0
        for part in self.parts:
            blocks = (
                part.scalars(column)
                if column is not None and column in part.columns
                else (
                    pa.nulls(min(BLOCK_ROWS, part.count - n))
                    for n in range(0, part.count, BLOCK_ROWS)
                )
            )
            for block in blocks:
                kind = block.type
                if not (_is_text(kind) or pa.types.is_integer(kind) or pa.types.is_null(kind)):
                    block = pa.array(map(label_text, block.to_pylist()), pa.string())
                ids = block.cast(pa.large_string())
                if ids.null_count:
                    numbers = pa.array(np.arange(start, start + len(ids)))
                    ids = pc.coalesce(ids, numbers.cast(pa.large_string()))
                start += len(ids)
                yield ids

    def own_ids(self) -> PackedIds | None:
        """None if the table has none, or if a column that only seemed to hold them repeats."""
        if self.id_column is None:
            return None
        ids = PackedIds(pa.chunked_array(self.ids(self.id_column), pa.large_string()))
        is_guess = not self.parts[0].column(self.source.id_column, columns.ID)
        return None if is_guess and repeats(ids) else ids

    @cached_property
    def _unused(self) -> list[str]:
        given = filter(None, (self.source.label_column, self.source.group_column))
        taken = set(map(columns.plain, (*columns.LIKELY_LABEL, *columns.SPLIT, *given)))
        return [name for name in self.parts[0].columns if columns.plain(name) not in taken]

    def say_numbered(self) -> None:
        unused = self._unused
        if unused and not self.source.id_column:
            logger.warning(
                f"{self.origin}: the ids are row numbers. For others, set `id_column` to one of "
                f"{', '.join(unused[:10])}."
            )

    def samples(self, ids: Sequence[str]) -> Samples:
        source = self.source
        labels: list[str | None] = []
        splits: list[str | None] = []
        groups: list[str | None] = []
        declared: set[str | None] = set()
        for part in self.parts:
            column = self._label_column(part) if source.reads_labels else None
            names = [*map(label_text, part.class_names.get(column or "", ()))]
            declared.update(names, part.notes.get("classes", ()))
            labels += part.texts(column, partial(_class_name, names) if names else label_text)
            if column := part.column(None, columns.SPLIT):
                splits += part.texts(column, partial(split_named, place=part.place))
            else:
                splits += itertools.repeat(part.split, part.count)
            if column := part.column(source.group_column, ["group"] if part.notes else ()):
                groups += part.texts(column)
        listed = ", ".join(self.parts[0].columns[:20]) or "none besides the embeddings"
        why = f"Set `label_column`; the columns are {listed}."
        classes = tuple(sorted(filter(None, declared)))
        return Samples(self.origin, ids, labels, splits, groups or None, classes, why)

    def _label_column(self, part: Part) -> str | None:
        usual = columns.LABEL if part.class_names else columns.LIKELY_LABEL
        column = part.column(self.source.label_column, usual)
        if column is None and len(part.class_names) > 1:
            names = ", ".join(part.class_names)
            raise UserError(f"{part.place}: set `label_column` to one of {names}.")
        return column or next(iter(part.class_names), None)


@dataclass(frozen=True)
class Table(Rows):
    """Embeddings in the `files` below `root`, where `column` names them."""

    root: Location
    files: list[str]
    column: str

    @property
    def recipe(self) -> Recipe | None:
        """Known where this package wrote the files."""
        noted = self.parts[0].notes.get("recipe")
        return Recipe.model_validate(noted) if noted else None

    def described(self) -> Samples:
        if (ids := self.own_ids()) is None:
            self.say_numbered()
            ids = PackedIds(pa.chunked_array(self.ids(None), pa.large_string()))
        return self.samples(ids)

    def stream(self) -> Iterator[tuple[list[str], Vectors]]:
        """All ids and embeddings, some rows at a time, without ever holding them all."""
        if not sum(part.count for part in self.parts):
            raise UserError(f"{self.origin} holds no samples.")
        if self.id_column is None:
            self.say_numbered()
        ids = self._each_id()
        for start, stored in self._stored():
            block = self._finite(stored, np.arange(start, start + len(stored)))
            yield list(itertools.islice(ids, len(block))), block

    def vectors(self, rows: NDArray[np.intp]) -> Iterator[Vectors]:
        """The embeddings of these ascending rows, all finite, a few rows at a time."""
        for start, stored in self._stored(rows):
            first, last = np.searchsorted(rows, [start, start + len(stored)])
            if len(here := rows[first:last]):
                yield self._finite(stored[here - start], here)
            if last == len(rows):
                return

    def _stored(self, rows: NDArray[np.intp] | None = None) -> Iterator[tuple[int, NDArray[Any]]]:
        """Each block and its first row's number, of the parts that hold any of `rows`."""
        ends, width = itertools.accumulate(part.count for part in self.parts), None
        for part, end in zip(self.parts, ends, strict=True):
            start = end - part.count
            if rows is not None and not np.ptp(np.searchsorted(rows, [start, end])):
                continue
            for block in part.vectors(partial(self._id_of, start)):
                if block.shape[1] != (width := width or block.shape[1]):
                    raise UserError(
                        f"{part.place}: the embedding of {self._id_of(start, 0)!r} has "
                        f"{block.shape[1]} values, where others have {width}. Give tables from "
                        "one backbone."
                    )
                yield start, block
                start += len(block)

    def _finite(self, stored: NDArray[Any], rows: NDArray[np.intp]) -> Vectors:
        with np.errstate(over="ignore"):
            block = np.require(stored, np.float32, ["C", "W"])
        if not (finite := np.isfinite(block).all(axis=1)).all():
            raise UserError(
                f"{self.origin}: {self.column!r} holds NaN, a null or infinity for "
                f"{self._id_of(0, int(rows[finite.argmin()]))!r}. "
                "Remove such rows, or embed them again."
            )
        return block

    def _each_id(self) -> Iterator[str]:
        return itertools.chain.from_iterable(ids.to_pylist() for ids in self.ids(self.id_column))

    def _id_of(self, start: int, row: int) -> str:
        return next(itertools.islice(self._each_id(), start + row, None))


def choose_family(
    names: Sequence[str], given: str | None, has_paths: bool, place: str
) -> tuple[str, list[str]] | None:
    """The numbered columns that hold the embeddings, and what their names begin with.

    A few under another name may as well be scores or a box's corners, the more so beside paths.
    """
    families = columns.numbered_columns(names)
    stem = columns.find_column(list(families), [given] if given else _EMBEDDING_STEMS)
    if stem is None and not given:
        wide = [
            stem
            for stem, family in families.items()
            if len(family) >= (32 if has_paths and stem.lower() not in _SHORT_STEMS else 5)
            and not re.search("prob|score|logit|pred|class|label", stem.lower())
        ]
        if len(wide) > 1:
            raise UserError(f"{place}: set `embedding_column` to one of {', '.join(wide)}.")
        if (stem := next(iter(wide), None)) is not None:
            span = f"{families[stem][0]!r} to {families[stem][-1]!r}"
            logger.warning(f"{place}: taking the columns {span} for the embeddings.")
    if stem is None:
        return None
    family = families[stem]
    first, last = (int(columns.words(name)[-1]) for name in (family[0], family[-1]))
    if last - first + 1 != len(family):
        raise UserError(
            f"{place} has only {len(family):,} of the columns {family[0]!r} to {family[-1]!r}. "
            "Restore the others, or number them anew."
        )
    return stem, family


def names_paths(names: Sequence[str]) -> bool:
    return columns.find_column(names, [name for name in columns.IMAGE if name != "id"]) is not None


def _class_name(names: list[str | None], cell: object) -> str | None:
    text = label_text(cell)
    if text and text.isdecimal() and int(text) < len(names):
        return names[int(text)]
    return None if text == "-1" else text


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", text))
