"""Parquet files of images or of embeddings, as Hugging Face and data frames write them."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from couq_dist.data.backbone import Recipe
from couq_dist.data.images import Address, ImageReader, ImageSet
from couq_dist.data.names import label_text
from couq_dist.data.samples import SPLITS, Samples, split_named
from couq_dist.data.source import Source
from couq_dist.data.sources.tables import BLOCK_ROWS, Table
from couq_dist.errors import UserError
from couq_dist.io import columns, files, parquet
from couq_dist.io.location import Location

SUFFIXES = (".parquet", ".parq", ".pq")
_IMAGE_COLUMNS = ("image", "img", "image_bytes", "jpg", "jpeg", "png")
_HUB_SHARD = re.compile(r"-\d+-of-\d+[^/]*\.parquet$")


def shards_among(names: list[str], has_images: bool) -> list[str]:
    """A folder's Parquet files, if they are its data and not a by-product beside its images."""
    numbered = [name for name in names if _HUB_SHARD.search(name)]
    return numbered or [name for name in names if not has_images and files.suffix(name) in SUFFIXES]


class ParquetTable(Table):
    def _blocks(self) -> Iterator[np.ndarray[Any, Any]]:
        start, width = 0, None
        for name in self.names:
            with parquet.opened(self.root / name) as table:
                for batch in table.iter_batches(BLOCK_ROWS, columns=[self.column]):
                    lengths = pc.list_value_length(batch[0]).fill_null(0).to_numpy()
                    width = width or int(lengths.max())
                    if len(odd := np.flatnonzero((lengths != width) | (lengths == 0))):
                        row_id, length = self.samples.ids[start + odd[0]], lengths[odd[0]]
                        raise UserError(
                            f"{self.root / name}: the embedding of {row_id!r} has {length} values, "
                            f"where others have {width}. Remove that row, or embed it again."
                        )
                    values = batch[0].flatten().to_numpy(zero_copy_only=False)
                    yield values.reshape(-1, width)
                    start += len(batch)


def open_shards(root: Location, names: list[str], source: Source, origin: str) -> ImageSet | Table:
    with parquet.opened(root / names[0]) as first:
        schema = first.schema_arrow
    column, holds_images = _data_column(schema, source, origin)
    noted = parquet.notes(schema).get("recipe")

    ids: list[str | None] = []
    labels: list[str | None] = []
    splits: list[str | None] = []
    addresses: list[Address] = []
    paths: list[str | None] = []
    groups: list[str | None] = []
    for name in names:
        with parquet.opened(root / name) as table:
            place = str(root / name)
            columns.choose_column(table.schema_arrow.names, column, (), place)
            if parquet.notes(table.schema_arrow).get("recipe") != noted:
                raise UserError(f"{place} and {names[0]} come from different backbones. Give one.")
            count = table.metadata.num_rows
            ids += _texts(table, source.id_column, columns.ID, place) or [None] * count
            found = _labels(table, source.label_column, place) if source.reads_labels else None
            labels += found or [None] * count
            splits += _splits(table, name, place) or [None] * count
            groups += _texts(table, source.group_column, ("group",) if noted else (), place) or []
            if holds_images:
                shard_paths, shard_addresses = _image_rows(table, name, column)
                paths += shard_paths
                addresses += shard_addresses

    if holds_images and not any(ids):
        # A hub's paths often repeat or are null; a row's place in its shard never does.
        unique = None not in paths and len(set(paths)) == len(paths)
        ids = paths if unique else [_row_id(address) for address in addresses]
    own_ids = [str(row) if given is None else given for row, given in enumerate(ids)]
    samples = Samples(
        origin,
        own_ids,
        labels,
        splits,
        groups or None,
        tuple(parquet.notes(schema).get("classes", ())),
    )
    if holds_images:
        return ImageSet(samples, ImageReader(root, column), addresses)
    return ParquetTable(samples, root, names, noted and Recipe.model_validate(noted), column)


def _is_image(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return kind in (pa.binary(), pa.large_binary())


def _is_vector(kind: pa.DataType) -> bool:
    if not isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return False
    return bool(pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type))


def _data_column(schema: pa.Schema, source: Source, origin: str) -> tuple[str, bool]:
    """The column of embeddings, or else of images, and whether it is of images."""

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
    has_embeddings = source.embedding_column or columns.find_column(schema.names, columns.EMBEDDING)
    try_vectors = not source.image_column and (has_embeddings or not has_images)
    if try_vectors and (
        found := pick(source.embedding_column, columns.EMBEDDING, _is_vector, "embedding_column")
    ):
        return found, False
    if found := pick(source.image_column, _IMAGE_COLUMNS, _is_image, "image_column"):
        return found, True
    raise UserError(
        f"{origin} has no column of images, and none with a list of numbers in each row. "
        f"Its columns are {', '.join(schema.names[:10])}. Add one called `embedding`."
    )


def _texts(
    table: pq.ParquetFile, given: str | None, usual: tuple[str, ...], place: str
) -> list[str | None] | None:
    column = columns.choose_column(table.schema_arrow.names, given, usual, place)
    if column is None:
        return None
    values = table.read([column])[0]
    if pa.types.is_nested(values.type):
        raise UserError(f"{place}: {column!r} holds {values.type}, not one text or number a row.")
    if usual is columns.ID and values.type in (pa.string(), pa.large_string()):
        return values.to_pylist()
    return [label_text(value) for value in values.to_pylist()]


def _labels(table: pq.ParquetFile, given: str | None, place: str) -> list[str | None] | None:
    schema = table.schema_arrow
    hub = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    class_names = {
        name: feature["names"]
        for name, feature in hub.get("info", {}).get("features", {}).items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and "names" in feature
    }
    column = columns.choose_column(schema.names, given, columns.LABEL, place)
    if column is None and len(class_names) > 1:
        raise UserError(f"{place}: set `label_column` to one of {', '.join(class_names)}.")
    column = column or next(iter(class_names), None)
    labels = _texts(table, column, (), place)
    if labels is None or column not in class_names:
        return labels
    named = {str(code): label_text(name) for code, name in enumerate(class_names[column])}
    named["-1"] = None
    return [label and named.get(label, label) for label in labels]


def _splits(table: pq.ParquetFile, name: str, place: str) -> list[str | None] | None:
    if (cells := _texts(table, None, columns.SPLIT, place)) is not None:
        known = {cell: split_named(cell, place) for cell in set(cells)}
        return [known[cell] for cell in cells]
    words = [word for word in re.split(r"[^a-z]+", name.lower()) if word in SPLITS]
    return [SPLITS[words[-1]]] * table.metadata.num_rows if words else None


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
