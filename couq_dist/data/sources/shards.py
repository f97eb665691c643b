"""Parquet files of images or of embeddings, as Hugging Face and data frames write them."""

import json
import math
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from couq_dist.data.images import Address, ImageReader, ImageSet
from couq_dist.data.samples import split_in
from couq_dist.data.source import Source
from couq_dist.data.sources import numbered
from couq_dist.data.sources.parts import BLOCK_ROWS, Part, Rows
from couq_dist.data.sources.tables import Table
from couq_dist.errors import UserError
from couq_dist.io import columns, files, parquet
from couq_dist.io.location import Location

_IMAGE_COLUMNS = ("image", "img", "image_bytes", "jpg", "jpeg", "png")
_HUB_SHARD = re.compile(r"-\d+-of-\d+[^/]*\.parquet$")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def shards_among(names: list[str], has_images: bool) -> list[str]:
    """A folder's Parquet files, if they are its data and not a by-product beside its images."""
    of_hub = [name for name in names if _HUB_SHARD.search(name)]
    found = of_hub or [n for n in names if not has_images and files.suffix(n) in parquet.SUFFIXES]
    return [name for name in found if "_temporary/" not in name]  # a failed Spark job's


@dataclass
class ParquetPart(Part):
    file: Location
    data: list[str]
    """The column of embeddings or images, or a column for each dimension."""
    partition: dict[str, str | None]
    counted: dict[str, range]
    """A data frame's index that is stored only as a range."""

    @classmethod
    def of(cls, root: Location, name: str, data: list[str]) -> "ParquetPart":
        file = root / name
        with parquet.opened(file) as table:
            schema, count = table.schema_arrow, table.metadata.num_rows
        for absent in set(data) - set(schema.names):
            columns.choose_column(schema.names, absent, (), file)
        *folders, base = name.split("/")
        pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
        partition = {key: None if value == _NULL_PARTITION else value for key, value in pairs}
        partition = {key: value for key, value in partition.items() if key not in schema.names}
        unpartitioned = "/".join([*(folder for folder in folders if "=" not in folder), base])

        metadata = schema.metadata or {}
        features = (
            json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
        )
        index = json.loads(metadata.get(b"pandas", "{}")).get("index_columns", [])
        ranges = {
            str(level["name"] or "index"): range(level["start"], level["stop"], level["step"])
            for level in index
            if isinstance(level, dict)
        }
        counted = {k: r for k, r in ranges.items() if len(r) == count and r != range(count)}
        taken = set(data)
        return cls(
            str(file),
            count,
            [*(name for name in schema.names if name not in taken), *partition, *counted],
            file,
            data,
            partition,
            counted,
            split=split_in(unpartitioned),
            index=[*(level for level in index if isinstance(level, str)), *counted],
            class_names={
                name: kind["names"]
                for name, kind in features.items()
                if isinstance(kind, dict) and kind.get("_type") == "ClassLabel" and "names" in kind
            },
            notes=parquet.notes(schema),
        )

    def cells(self, column: str) -> Iterator[pa.Array]:
        if column in self.partition:
            yield pa.repeat(pa.scalar(self.partition[column], pa.string()), self.count)
        elif column in self.counted:
            yield pa.array(self.counted[column], pa.int64())
        else:
            with parquet.opened(self.file) as table:
                yield from (batch[0] for batch in table.iter_batches(2**16, columns=[column]))

    def vectors(self, id_of: Callable[[int], str]) -> Iterator[NDArray[Any]]:
        start, width = 0, None
        with parquet.opened(self.file) as table:
            for batch in table.iter_batches(BLOCK_ROWS, columns=self.data):
                if len(self.data) > 1:
                    cells = [batch[name].to_numpy(zero_copy_only=False) for name in self.data]
                    yield np.stack(cells).T
                    continue
                lists = _lists(batch[0], self.place)
                lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
                width = width or int(lengths.max())
                if len(odd := np.flatnonzero((lengths != width) | (lengths == 0))):
                    raise UserError(
                        f"{self.file}: the embedding of {id_of(start + odd[0])!r} has "
                        f"{lengths[odd[0]]} values, where others have {width}. "
                        "Remove that row, or embed it again."
                    )
                yield lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, width)
                start += len(batch)


def open_shards(root: Location, names: list[str], source: Source, origin: str) -> ImageSet | Table:
    found = find_shards(root, names, source, origin)
    if found is None:
        with parquet.opened(root / names[0]) as first:
            listed = ", ".join(first.schema_arrow.names[:10])
        raise UserError(
            f"{origin} has no column of images, and none with a list of numbers in each row. "
            f"Its columns are {listed}. Add one called `embedding`."
        )
    return found


def find_shards(
    root: Location, names: list[str], source: Source, origin: str
) -> ImageSet | Table | None:
    """None if the files hold neither embeddings nor images."""
    with parquet.opened(root / names[0]) as first:
        schema = first.schema_arrow
    if (found := _data_columns(schema, source, origin)) is None:
        return None
    column, data, holds_images = found
    parts = [ParquetPart.of(root, name, data) for name in names]
    for part in parts:
        if part.notes.get("recipe") != parts[0].notes.get("recipe"):
            raise UserError(f"{part.place} and {names[0]} come from different backbones. Give one.")
    if not holds_images:
        return Table(parts, source, origin, root, names, column)

    paths: list[str | None] = []
    addresses: list[Address] = []
    for name in names:
        with parquet.opened(root / name) as table:
            shard_paths, shard_addresses = _image_rows(table, name, column)
        paths += shard_paths
        addresses += shard_addresses
    rows = Rows(parts, source, origin)
    # A hub's paths often repeat or are null; a row's place in its shard never does.
    unique = list(dict.fromkeys(filter(None, paths)))
    has_ids = source.id_column or parts[0].column(None, columns.ID)
    ids = unique if len(unique) == len(paths) and not has_ids else rows.own_ids()
    samples = rows.samples(list(ids or map(_row_id, addresses)))
    return ImageSet(samples, ImageReader(root, column), addresses)


def _is_image(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return kind in (pa.binary(), pa.large_binary())


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_vector(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)  # Arrow's, Ray's and Hugging Face's tensors
    if pa.types.is_struct(kind):  # Spark's vectors
        return [field.name for field in kind] == ["type", "size", "indices", "values"]
    return _is_list(kind) and (_is_number(kind.value_type) or _is_vector(kind.value_type))


def _lists(column: pa.Array, place: str) -> pa.Array:
    """A flat list of numbers a row. One of shape (1, d), as a model gives it, loses its 1."""
    column = getattr(column, "storage", column)
    if pa.types.is_struct(column.type):
        if pc.struct_field(column, "indices").null_count < len(column):
            raise UserError(f"{place} has sparse vectors. Save them with `vector_to_array`.")
        column = pc.struct_field(column, "values")
    if not _is_list(column.type.value_type):
        return column
    lengths = pc.list_value_length(column)
    if column.null_count or pc.any(pc.not_equal(lengths, 1)).as_py():
        raise UserError(f"{place} has several lists of numbers in a row. Pool them into one.")
    return _lists(column.flatten(), place)


def _check_flat(field: pa.Field, origin: str) -> None:
    """A tensor is stored flat, so only its type tells a picture or a feature map from a vector."""
    shape = getattr(field.type, "shape", None)
    with suppress(ValueError):
        shape = shape or json.loads((field.metadata or {}).get(b"ARROW:extension:metadata", b""))
    sides = shape if isinstance(shape, list | tuple) else ()
    if sides and all(isinstance(side, int) for side in sides) and max(sides) != math.prod(sides):
        raise UserError(
            f"{origin}: {field.name!r} holds tensors of shape {tuple(sides)}, not vectors. "
            "Pool or flatten them, or save pictures as image files."
        )


def _data_columns(
    schema: pa.Schema, source: Source, origin: str
) -> tuple[str, list[str], bool] | None:
    """The name and columns of the embeddings, or else of the images, and whether of images."""

    def pick(
        given: str | None, usual: tuple[str, ...], fits: Callable[[pa.DataType], bool], field: str
    ) -> str | None:
        fitting = [column.name for column in schema if fits(column.type)]
        if named := columns.choose_column(schema.names, given, (), origin):
            if named not in fitting:
                kind = schema.field(named).type
                raise UserError(f"{origin}: `{field}` names {named!r}, which holds {kind}.")
            return named
        found = columns.find_column(fitting, usual)
        if not found and len(fitting) > 1:
            raise UserError(f"{origin}: set `{field}` to one of {', '.join(fitting)}.")
        return found or next(iter(fitting), None)

    # Beside images, a list of numbers under an unusual name is more often a box than an embedding.
    images = [column for column in schema if _is_image(column.type)]
    has_images = any(pa.types.is_struct(column.type) for column in images) or columns.find_column(
        [column.name for column in images], _IMAGE_COLUMNS
    )
    given, names = source.embedding_column, schema.names
    named = columns.find_column(names, [given] if given else columns.EMBEDDING)
    if not source.image_column and (given or named or not has_images):
        numbers = [column.name for column in schema if _is_number(column.type)]
        has_list = any(_is_vector(column.type) for column in schema)
        # A list goes before numbered columns, unless those alone are called embeddings.
        stems = list(columns.numbered_columns(numbers))
        is_called_so = columns.find_column(stems, [given] if given else columns.EMBEDDING[:-1])
        if (is_called_so and not named) or not (has_list or given):
            family = numbered.choose_family(numbers, names, given, origin)
            if family:
                return *family, False
        if column := pick(given, columns.EMBEDDING, _is_vector, "embedding_column"):
            _check_flat(schema.field(column), origin)
            return column, [column], False
        if (named or "").lower().startswith("embedding") and not has_images:
            raise UserError(
                f"{origin}: {named!r} holds {schema.field(named).type}. Save a list of numbers "
                "in each row."
            )
    if not images:
        return None
    column = pick(source.image_column, _IMAGE_COLUMNS, _is_image, "image_column")
    return (column, [column], True) if column else None


def _image_rows(
    table: pq.ParquetFile, name: str, column: str
) -> tuple[list[str | None], list[Address]]:
    """Each row's own path, and where its image is: in the shard, or else at that path."""
    count, kind = table.metadata.num_rows, table.schema_arrow.field(column).type
    paths: list[str | None] = [None] * count
    addresses = [Address(name, row) for row in range(count)]
    if pa.types.is_struct(kind) and kind.get_field_index("path") >= 0:
        paths = pc.struct_field(table.read([f"{column}.path"])[0], "path").to_pylist()
        for row in _rows_without_bytes(table, f"{column}.bytes"):
            if path := paths[row]:
                outside = path if "://" in path else posixpath.join(posixpath.dirname(name), path)
                addresses[row] = Address(outside)
    return paths, addresses


def _rows_without_bytes(table: pq.ParquetFile, leaf: str) -> Iterator[int]:
    index = [column.path for column in table.schema].index(leaf)
    start = 0
    for number in range(table.num_row_groups):
        group = table.metadata.row_group(number)
        statistics = group.column(index).statistics
        if statistics is None or statistics.null_count != 0:  # else no image need be read
            contents = pc.struct_field(table.read_row_group(number, [leaf])[0], "bytes")
            yield from (start + np.flatnonzero(contents.is_null().to_numpy())).tolist()
        start += group.num_rows


def _row_id(address: Address) -> str:
    return address.file if address.row < 0 else f"{address.file}#{address.row}"
