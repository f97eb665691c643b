"""Embeddings that a user brings, in whatever file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from couq_dist.data.backbone import Recipe
from couq_dist.data.samples import Samples
from couq_dist.errors import UserError
from couq_dist.io.location import Location
from couq_dist.io.parquet import Vectors

BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Table(ABC):
    """The files `names` below `root`. `recipe` is known where this package wrote them."""

    samples: Samples
    root: Location
    names: list[str]
    recipe: Recipe | None
    column: str

    @abstractmethod
    def _blocks(self) -> Iterator[np.ndarray[Any, Any]]:
        """Every row's embedding as it is stored, a few rows at a time."""

    def vectors(self, rows: NDArray[np.intp]) -> Iterator[Vectors]:
        """The embeddings of these ascending rows, all finite, a few rows at a time."""
        start = 0
        for stored in self._blocks():
            first, last = np.searchsorted(rows, [start, start + len(stored)])
            here = rows[first:last]
            with np.errstate(over="ignore"):
                block = stored[here - start].astype(np.float32, copy=False)
            if not (finite := np.isfinite(block).all(axis=1)).all():
                raise UserError(
                    f"{self.samples.origin}: {self.column!r} holds NaN, a null or infinity for "
                    f"{self.samples.ids[here[finite.argmin()]]!r}. "
                    "Remove such rows, or embed them again."
                )
            start += len(stored)
            if len(block):
                yield block
