"""The ids, labels and splits in a table's files, by rules that hold for every kind of file."""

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

from couq_dist.data.names import label_text
from couq_dist.data.samples import PackedIds, Samples, are_splits, repeats, split_named
from couq_dist.data.source import Source
from couq_dist.errors import UserError
from couq_dist.io import columns

logger = logging.getLogger(__name__)

BLOCK_ROWS = 4096
ROW_NUMBERS = "#"
"""The `id_column` that stands for them."""
_ID_WORDS = {"id", "path", "file", "filename", "uri", "url", "key"}
_UNNAMED = re.compile(r"|index|Unnamed: 0|__index_level_\d+__")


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
        usual = [*filter(None, likely), *(c for c in first.index if not _UNNAMED.fullmatch(c))]
        sounding = [c for c in first.columns if _ID_WORDS.intersection(columns.words(c)[-1:])]
        # An index without a name counts a frame's rows, unless it is text.
        attempts = [(c, True) for c in (*usual, *sounding)]
        attempts += [(c, False) for c in (*first.index, *first.columns)]
        for column, numbers_will_do in (*attempts, *((c, True) for c in first.index)):
            if column not in self._unused:
                continue
            with suppress(UserError):  # not one value a row
                parts = [part for part in self.parts[:2] if column in part.columns]
                heads = [block for p in parts for block in itertools.islice(p.scalars(column), 1)]
                values = [value for head in heads for value in head.to_pylist()]
                is_text = all(isinstance(value, str) and value for value in values)
                is_text = is_text and not all(map(columns.NUMBER.match, values))
                are_distinct = None not in values and len(set(values)) == len(values) > 0
                if are_distinct and (is_text or numbers_will_do):
                    if column not in (*usual, *first.index):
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
        pa.default_memory_pool().release_unused()
        is_guess = not self.parts[0].column(self.source.id_column, columns.ID)
        return None if is_guess and repeats(ids) else ids

    @cached_property
    def _unused(self) -> list[str]:
        given = filter(None, (self.source.label_column, self.source.group_column))
        taken = set(map(columns.plain, (*columns.LIKELY_LABEL, *columns.SPLIT, *given)))
        return [name for name in self.parts[0].columns if columns.plain(name) not in taken]

    def warn_of_row_numbers(self) -> None:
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
            if column := self._split_column(part):
                splits += part.texts(column, partial(split_named, place=part.place))
            else:
                splits += itertools.repeat(part.split, part.count)
            if column := part.column(source.group_column, ["group"] if part.notes else ()):
                groups += part.texts(column)
        listed = ", ".join(self.parts[0].columns[:20]) or "none besides the embeddings"
        why = f"Set `label_column`; the columns are {listed}."
        classes = tuple(sorted(filter(None, declared)))
        return Samples(self.origin, ids, labels, splits, groups or None, classes, why)

    def _split_column(self, part: Part) -> str | None:
        likely = part.column(None, columns.LIKELY_SPLIT)
        with suppress(UserError):  # not one value a row
            if likely and likely != self.source.label_column and are_splits(part.texts(likely)):
                return part.column(None, (*columns.SPLIT, likely))
        return part.column(None, columns.SPLIT)

    def _label_column(self, part: Part) -> str | None:
        usual = columns.LABEL if part.class_names else columns.LIKELY_LABEL
        column = part.column(self.source.label_column, columns.label_spellings(part.columns, usual))
        if column is None and len(part.class_names) > 1:
            names = ", ".join(part.class_names)
            raise UserError(f"{part.place}: set `label_column` to one of {names}.")
        return column or next(iter(part.class_names), None)


def _class_name(names: list[str | None], cell: object) -> str | None:
    text = label_text(cell)
    if text and text.isdecimal() and int(text) < len(names):
        return names[int(text)]
    return None if text == "-1" else text


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())
