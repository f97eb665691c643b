"""Parquet files through a Location, and the version that those of this package carry."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from couq_dist.errors import UserError
from couq_dist.io.formats import FEATURES, Format
from couq_dist.io.kinds import other_kind_at
from couq_dist.io.location import Location

Vectors = NDArray[np.float32]
SUFFIXES = (".parquet", ".parq", ".pq")


class DamagedFile(UserError):
    """All of a file was read, and it is not sound Parquet."""


@contextmanager
def opened(
    file: Location, at_once: bool = False, format: Format = FEATURES
) -> Iterator[pq.ParquetFile]:
    """A file to read from. Damage, found now or while reading, is reported with its name.

    Only a file that is read `at_once` may be replaced meanwhile.
    """
    content = None
    try:
        if at_once:
            stream = pa.BufferReader(content := file.read())
        else:
            stream = file.request(lambda: file.filesystem.open_input_file(file.path))
        with stream:
            table = pq.ParquetFile(
                stream, buffer_size=2**22, pre_buffer=False, page_checksum_verification=True
            )
            format.check(notes(table.schema_arrow).get("format", 0), file)
            yield table
    except (OSError, pa.ArrowException, json.JSONDecodeError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError):
            raise
        kind = UserError if content is None else DamagedFile
        raise kind(f"Cannot read {file} as Parquet: {other_kind_at(file) or error}") from None


def notes(schema: pa.Schema) -> dict[str, Any]:
    """What this package noted in a file that it wrote, with its `format`; nothing for others'."""
    metadata = schema.metadata or {}
    if b"couq" in metadata:  # as the first release stamped its features
        noted = json.loads(metadata[b"couq"])
        return {"format": noted.pop("version"), **noted}
    return json.loads(metadata.get(b"couq_dist", "{}"))


def versioned(schema: pa.Schema, format: Format = FEATURES, **noted: object) -> pa.Schema:
    return schema.with_metadata({"couq_dist": json.dumps({"format": format.version, **noted})})


def read_versioned(file: Location, columns: list[str] | None = None) -> pa.Table:
    if columns:
        with suppress(UserError), opened(file) as table:
            return table.read(columns, use_threads=False)
    with opened(file, at_once=True) as table:  # which tells damage from a storage's failure
        return table.read(columns, use_threads=False)


@contextmanager
def writer(file: Location, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """A file that appears whole at the end of the block, or not at all."""
    # Embeddings neither repeat nor compress, and trying takes longer than writing them.
    with (
        file.writing() as stream,
        pq.ParquetWriter(
            stream, schema, use_dictionary=False, compression="none", write_page_checksum=True
        ) as sink,
    ):
        yield sink


def write_versioned(file: Location, table: pa.Table) -> None:
    with writer(file, versioned(table.schema)) as sink:
        sink.write_table(table)


def vector_column(vectors: Vectors) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(vectors.reshape(-1), vectors.shape[1])
