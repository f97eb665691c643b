"""Embeddings in NumPy's files: an `.npz` archive, or `.npy` files with what lies beside them."""

import json
import math
import posixpath
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from couq_dist.data.names import label_text
from couq_dist.data.samples import split_in
from couq_dist.data.source import Source
from couq_dist.data.sources.folders import describe
from couq_dist.data.sources.parts import BLOCK_ROWS, Part
from couq_dist.data.sources.shards import ParquetPart
from couq_dist.data.sources.sheet_tables import sheet_part
from couq_dist.data.sources.tables import Table
from couq_dist.errors import UserError
from couq_dist.io import columns, files, parquet
from couq_dist.io.kinds import other_kind_at
from couq_dist.io.location import Location
from couq_dist.io.sheets import read_sheet

Tag = tuple[str | None, tuple[int, ...]]
"""The split and the number in a file's name."""

_ROLES = (*columns.LIKELY_LABEL, *columns.LIKELY_ID, *columns.SPLIT, "groups")


@dataclass(frozen=True)
class Array:
    """An `.npy` file, or with `member` one within an `.npz` archive."""

    file: Location
    member: str = ""

    def __str__(self) -> str:
        return f"{self.file}: {self.member!r}" if self.member else str(self.file)

    def shape(self) -> tuple[int, ...]:
        with self._opened() as stream:
            return _header(stream)[0]

    def count_vectors(self) -> int:
        with self._opened() as stream:
            shape, _, dtype = _header(stream)
        is_flat = len(shape) > 1 and 0 < math.prod(shape[1:]) == max(shape[1:])
        if not is_flat or dtype.kind not in "fiub":
            raise UserError(
                f"{self} has the shape {shape} and type {dtype}. "
                "It must hold numbers, with one row for each sample."
            )
        return shape[0]

    def whole(self) -> NDArray[Any]:
        with self._opened() as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    def blocks(self) -> Iterator[NDArray[Any]]:
        with self._opened() as stream:
            shape, is_by_column, dtype = _header(stream)
            width, step = math.prod(shape[1:]), BLOCK_ROWS
            whole = self.whole().reshape(-1, width) if is_by_column else None
            for start in range(0, shape[0], step):
                if whole is not None:
                    yield whole[start : start + step]
                    continue
                count = min(step, shape[0] - start) * width
                content = stream.read(count * dtype.itemsize)
                yield np.frombuffer(content, dtype, count).reshape(-1, width)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with _reading(self.file) as stream, ExitStack() as stack:
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(f"{self.member}.npy"))
            yield stream


@dataclass
class ArrayPart(Part):
    embeddings: Array
    holders: dict[str, Array | Part | list[str]]

    def cells(self, column: str) -> Iterator[pa.Array]:
        holder = self.holders[column]
        if isinstance(holder, Part):
            yield from holder.cells(column)
            return
        values = np.array(holder) if isinstance(holder, list) else holder.whole()
        if values.shape not in ((self.count,), (self.count, 1)):
            raise UserError(
                f"{self.place}: {column!r} has the shape {values.shape}. "
                f"It must have one value for each of the {self.count:,} embeddings."
            )
        cells = values.ravel().tolist()
        yield pa.array(cells if values.dtype.kind in "iuf" else map(label_text, cells))

    def vectors(self, id_of: Callable[[int], str]) -> Iterator[NDArray[Any]]:
        return self.embeddings.blocks()


def open_npz(root: Location, names: list[str], source: Source, origin: str) -> Table:
    parts = []
    for name in names:
        with _reading(file := root / name) as stream, zipfile.ZipFile(stream) as archive:
            members = [n.removesuffix(".npy") for n in archive.namelist() if n.endswith(".npy")]
        column = columns.choose_column(
            members, source.embedding_column, columns.LIKELY_EMBEDDING, file
        )
        if column is None and len(members) != 1:
            raise UserError(
                f"{file} has no array called `embedding`, only {', '.join(members)}. "
                "Set `embedding_column`, and `label_column` if it has labels."
            )
        embeddings = Array(file, column := column or members[0])
        holders: dict[str, Any] = {m: Array(file, m) for m in members if m != column}
        split = split_in(name) if len(names) > 1 else None
        count = embeddings.count_vectors()
        parts.append(ArrayPart(str(file), count, [*holders], embeddings, holders, split=split))
    return Table(parts, source, origin, root, names, parts[0].embeddings.member)


def open_npy(root: Location, names: list[str], source: Source, origin: str) -> Table:
    """Matrices, each with the files among `names` that share its split and its numbers."""
    arrays = [name for name in names if files.suffix(name) == ".npy"]
    candidates = [name for name in arrays if not _role(name, source)] or arrays
    shapes = (Array(root / name).shape() for name in candidates[:: len(candidates) // 8 + 1])
    if len(candidates) > 1 and all(math.prod(shape) in shape for shape in shapes):
        samples = describe(root, names, arrays, source)
        cells: dict[str, Sequence[Any]] = {
            "id": samples.ids,
            "label": samples.labels,
            "split": samples.splits,
        }
        cells |= {"group": samples.groups} if samples.groups else {}
        part = VectorFiles(origin, len(samples), list(cells), root, cells)
        fields = {"label_column": None, "group_column": samples.groups and "group"}
        return Table([part], Source.of(source, **fields), origin, root, list(samples.ids), "")

    by_tag: dict[Tag, list[str]] = defaultdict(list)
    beside: dict[Tag, list[str]] = defaultdict(list)
    for name in names:
        (by_tag if name in candidates else beside)[_tag(name)].append(name)
    parts, used = [], []
    for tag in sorted(by_tag, key=lambda tag: (tag[0] or "", tag[1])):
        name = _matrix_among(by_tag[tag], source, origin)
        embeddings = Array(root / name)
        count = embeddings.count_vectors()
        holders: dict[str, Any] = {}
        # The only matrix of its split needs no number to find its files: resnet50.npy, labels.npy
        is_alone = [split for split, _ in by_tag].count(tag[0]) == 1
        for other in dict.fromkeys([*beside[tag], *(beside[tag[0], ()] if is_alone else ())]):
            if found := _companion(root, other, count, source):
                holders = found | holders
                used.append(other)
        split = tag[0] if len(by_tag) > 1 else None
        parts.append(
            ArrayPart(str(root / name), count, [*holders], embeddings, holders, split=split)
        )
        used.append(name)
    if len({bool(part.columns) for part in parts}) > 1 and not any(part.split for part in parts):
        bare = next(part for part in parts if not part.columns)
        raise UserError(f"{bare.place} lacks the file of ids or labels that the others have.")
    return Table(parts, source, origin, root, used, source.embedding_column or "embedding")


def _tag(name: str) -> Tag:
    words = columns.words(posixpath.splitext(name)[0])
    return split_in(name), tuple(int(word) for word in words if word.isdecimal())[-1:]


def _own_words(name: str) -> list[str]:
    words = columns.words(files.stem(name))
    return [word for word in words if not word.isdecimal() and not split_in(word)]


def _role(name: str, source: Source) -> str | None:
    """The column that a file of one value a row stands for: `y_train.npy` is `y`."""
    given = filter(None, (source.id_column, source.label_column, source.group_column))
    words = _own_words(name)
    return columns.find_column(["_".join(words), *words[-1:]], [*given, *_ROLES])


def _matrix_among(names: list[str], source: Source, origin: str) -> str:
    called = {"_".join(_own_words(name)): name for name in names}
    given = source.embedding_column
    found = columns.choose_column(list(called), given, columns.LIKELY_EMBEDDING, origin)
    if len(called) < len(names) or (found is None and len(names) > 1):
        raise UserError(
            f"{origin} has both {names[0]} and {names[1]}. Give the path of one, or set "
            "`embedding_column` to its name."
        )
    return names[0] if found is None else called[found]


def _companion(root: Location, name: str, count: int, source: Source) -> dict[str, Any]:
    """The columns that a file beside a matrix adds to it."""
    file, suffix, role = root / name, files.suffix(name), _role(name, source)
    if role and suffix == ".npy":
        return {role: Array(file)}
    if role and suffix == ".txt":
        text = files.read(file).decode("utf-8-sig", errors="backslashreplace")
        return {role: text.rstrip().splitlines()}
    if role and suffix == ".json":
        with suppress(ValueError):
            if isinstance(values := json.loads(files.read(file)), list):
                return {role: [label_text(value) or "" for value in values]}
    if suffix in parquet.SUFFIXES:
        part: Part = ParquetPart.of(root, name, [])
    elif suffix in (".csv", ".tsv", ".jsonl"):
        sheet = read_sheet(files.read(file), str(file), _names_a_role, bool)
        if role and not sheet.has_header and len(sheet.header) == 1:
            return {role: [row.cells[0] for row in sheet.rows()]}
        part = sheet_part(sheet, [])
    else:
        return {}
    if part.count != count:
        raise UserError(
            f"{file} has {part.count:,} rows, and the embeddings beside it {count:,}. "
            "Make them agree, or give the path of the .npy file."
        )
    return dict.fromkeys(part.columns, part)


def _names_a_role(cells: list[str]) -> int:
    return int(columns.find_column(cells, _ROLES) is not None)


@dataclass
class VectorFiles(Part):
    """A file for each sample, laid out as images are."""

    root: Location
    described: Mapping[str, Sequence[Any]]

    def cells(self, column: str) -> Iterator[pa.Array]:
        yield pa.array(self.described[column], pa.string())

    def vectors(self, id_of: Callable[[int], str]) -> Iterator[NDArray[Any]]:
        for name in self.described["id"]:
            vector = Array(self.root / name).whole()
            if vector.size != max(vector.shape, default=0) or vector.dtype.kind not in "fiub":
                raise UserError(f"{self.root / name} is not one vector, as the other files are.")
            yield vector.reshape(1, -1)


@contextmanager
def _reading(file: Location) -> Iterator[IO[bytes]]:
    try:
        with file.request(lambda: file.filesystem.open_input_file(file.path)) as stream:
            yield stream
    except UserError:
        raise
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise UserError(
                f"Cannot read an array in {file}. Python objects are never loaded: "
                "save text as `np.asarray(values, dtype=str)`."
            ) from None
        raise UserError(f"Cannot read {file} as NumPy's: {other_kind_at(file) or error}") from None


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)
