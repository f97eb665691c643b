"""Embeddings that a user brings, in whatever files."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from couq_dist.data.backbone import Recipe
from couq_dist.data.samples import PackedIds, Samples
from couq_dist.data.sources.parts import Rows
from couq_dist.errors import UserError
from couq_dist.io.location import Location
from couq_dist.io.parquet import Vectors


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
            self.warn_of_row_numbers()
            ids = PackedIds(pa.chunked_array(self.ids(None), pa.large_string()))
        return self.samples(ids)

    def stream(self) -> Iterator[tuple[list[str], Vectors]]:
        """All ids and embeddings, some rows at a time, without ever holding them all."""
        if not sum(part.count for part in self.parts):
            raise UserError(f"{self.origin} holds no samples.")
        if self.id_column is None:
            self.warn_of_row_numbers()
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
