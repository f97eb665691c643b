"""Embeddings in a NumPy `.npz` archive."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from couq_dist.data.names import label_text
from couq_dist.data.samples import Samples, split_named
from couq_dist.data.source import Source
from couq_dist.data.sources.tables import BLOCK_ROWS, Table
from couq_dist.errors import UserError
from couq_dist.io import columns
from couq_dist.io.location import Location

SUFFIXES = (".npz",)


class ArchiveTable(Table):
    def _blocks(self) -> Iterator[np.ndarray[Any, Any]]:
        file = self.root / self.names[0]
        with _opened(file) as archive:
            vectors = _array(archive, self.column, file)
        for start in range(0, len(vectors), BLOCK_ROWS):
            yield vectors[start : start + BLOCK_ROWS]


def open_archive(file: Location, source: Source) -> Table:
    with _opened(file) as archive:
        names = archive.files
        column = columns.choose_column(names, source.embedding_column, columns.EMBEDDING, file)
        if column is None and len(names) != 1:
            raise UserError(
                f"{file} has no array called `embedding`, only {', '.join(names)}. "
                "Set `embedding_column`, and `label_column` if it has labels."
            )
        column = column or names[0]
        vectors = _array(archive, column, file)
        if vectors.ndim != 2 or not vectors.shape[1] or vectors.dtype.kind not in "fiub":
            raise UserError(
                f"{file}: {column!r} has the shape {vectors.shape} and type {vectors.dtype}. "
                "It must hold numbers, with one row for each sample."
            )

        def cells(given: str | None, usual: tuple[str, ...]) -> list[Any]:
            name = columns.choose_column(names, given, usual, file)
            if name is None:
                return [None] * len(vectors)
            values = _array(archive, name, file)
            if values.shape not in ((len(vectors),), (len(vectors), 1)):
                raise UserError(
                    f"{file}: {name!r} has the shape {values.shape}. "
                    f"It must have one value for each of the {len(vectors):,} embeddings."
                )
            return values.ravel().tolist()

        ids = cells(source.id_column, columns.ID)
        labels = cells(source.label_column, columns.LABEL if source.reads_labels else ())
        samples = Samples(
            str(file),
            [label_text(given) or str(row) for row, given in enumerate(ids)],
            [label_text(cell) for cell in labels],
            [split_named(cell, str(file)) for cell in cells(None, columns.SPLIT)],
            [*map(label_text, cells(source.group_column, ()))] if source.group_column else None,
        )
    return ArchiveTable(samples, file.parent, [file.name], None, column)


@contextmanager
def _opened(file: Location) -> Iterator[Any]:
    try:
        with (
            file.filesystem.open_input_file(file.path) as stream,
            np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive,
        ):
            yield archive
    except (OSError, zipfile.BadZipFile) as error:
        raise UserError(f"Cannot read {file} as an .npz archive: {error}") from None


def _array(archive: Any, name: str, file: Location) -> np.ndarray[Any, Any]:
    try:
        return np.asarray(archive[name])
    except ValueError as error:
        raise UserError(
            f"{file}: cannot read {name!r} ({error}). Python objects are never loaded: "
            "save text as `np.asarray(values, dtype=str)`."
        ) from None
