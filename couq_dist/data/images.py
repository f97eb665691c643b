"""A data set of images, each a file or one of many in a shard, read the same way on any node."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from couq_dist.data.decoding import images_among
from couq_dist.data.digests import DigestMemo
from couq_dist.data.samples import Samples
from couq_dist.errors import UserError
from couq_dist.io import parquet
from couq_dist.io.archives import Archive
from couq_dist.io.keys import DIGEST_BYTES, digest
from couq_dist.io.location import Location

logger = logging.getLogger(__name__)

WHOLE_FILE = -1
_CONNECTIONS = 16
_READING = threading.Lock()


class Address(NamedTuple):
    file: str
    row: int = WHOLE_FILE
    """Its row in a Parquet file, or its place among an archive's images."""


class Encoded(NamedTuple):
    """An image to decode: its bytes, or the local path for a decoder to read them from."""

    name: str
    content: bytes | str


@dataclass(frozen=True)
class ImageReader:
    """Turns addresses into images. `column` holds the images of Parquet shards."""

    root: Location
    column: str = ""
    _latest: dict[tuple[str, int], Any] = field(default_factory=dict, compare=False, repr=False)

    def chunks(
        self, addresses: list[Address], device: str, cores: int, workers: int = 1
    ) -> list[list[Address]]:
        """Pieces of work of whole batches, for workers with `cores` each."""
        if device == "cuda":
            # Long, as a GPU waits for each one's first batch; less so where all is held in memory.
            is_loose = all(row == WHOLE_FILE for _, row in addresses)
            size = 8192 if self.root.is_local and is_loose else 2048
        else:
            # Many, so that the workers end together and an interruption costs little.
            size = 16 * cores * min(max(len(addresses) // (1024 * workers * cores), 1), 16)
        return [addresses[start : start + size] for start in range(0, len(addresses), size)]

    def fetch(self, addresses: Sequence[Address]) -> list[Encoded]:
        contents: dict[Address, bytes | str] = {}
        remote: dict[Address, Location] = {}
        shard_rows = defaultdict(list)
        for address in addresses:
            if address.row != WHOLE_FILE:
                shard_rows[address.file].append(address.row)
            elif (file := self.root.locate(address.file)).is_local:
                contents[address] = file.path
            else:
                remote[address] = file
        for name, rows in shard_rows.items():
            found = self._read_rows(self.root / name, rows)
            contents.update({Address(name, row): found[row] for row in rows})
        try:
            with ThreadPoolExecutor(_CONNECTIONS) as pool:
                contents.update(
                    zip(remote, pool.map(Location.read_unchanging, remote.values()), strict=True)
                )
        except OSError as error:
            raise UserError(f"Cannot read an image in {self.root}: {error}") from None
        return [Encoded(address.file, contents[address]) for address in addresses]

    def _read_rows(self, shard: Location, rows: list[int]) -> dict[int, bytes]:
        if not self.column:
            with _READING:
                archive, names = self._archive(shard)
                return {row: archive.read(names[row]) for row in sorted(rows)}
        found: dict[int, bytes] = {}
        wanted, start = np.array(rows), 0
        with parquet.opened(shard) as table:
            for group in range(table.num_row_groups):
                end = start + table.metadata.row_group(group).num_rows
                if len(here := wanted[(start <= wanted) & (wanted < end)]):
                    column = self._row_group(shard, table, group)
                    # Not `take`, which first copies all of the column's chunks into one.
                    contents = [_contents(column.slice(row, 1))[0] for row in here - start]
                    found.update(zip(here.tolist(), contents, strict=True))
                start = end
        return found

    def _archive(self, shard: Location) -> tuple[Archive, list[str]]:
        """The latest stays open: a compressed one can be read on, but not entered in the middle."""
        if (key := (str(shard), 0)) not in self._latest:
            self._latest.clear()
            archive = Archive(shard)
            self._latest[key] = archive, images_among(archive.names)
        return self._latest[key]

    def _row_group(self, shard: Location, table: Any, group: int) -> Any:
        """The latest is kept: a data frame saves a million images as one group."""
        key = str(shard), group
        with _READING:
            if key not in self._latest:
                self._latest.clear()
                self._latest[key] = table.read_row_group(group, [self.column], use_threads=False)[0]
            return self._latest[key]

    def contents(self, shard: Location) -> Iterator[bytes]:
        """All of a shard's images, in order."""
        if not self.column:
            with closing(Archive(shard)) as archive:
                yield from map(archive.read, images_among(archive.names))
            return
        with parquet.opened(shard) as table:
            for batch in table.iter_batches(256, columns=[self.column], use_threads=False):
                yield from _contents(batch[0])

    def row_digests(self, shard: Location) -> bytes:
        """The digests of all of a shard's images, end to end."""
        return b"".join(map(digest, self.contents(shard)))

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageReader, (self.root, self.column)  # without what it holds open


def _contents(column: Any) -> list[bytes]:
    cells = column.to_pylist()
    if pa.types.is_struct(column.type):
        cells = [cell and cell["bytes"] for cell in cells]
    return [cell or b"" for cell in cells]


@dataclass(frozen=True)
class ImageSet:
    samples: Samples
    reader: ImageReader
    addresses: list[Address]

    def take(self, rows: Sequence[int]) -> "ImageSet":
        addresses = [self.addresses[row] for row in rows]
        return replace(self, samples=self.samples.take(rows), addresses=addresses)

    def digests(self, memo: DigestMemo, deferred: dict[str, str]) -> list[bytes | str]:
        """Each image's digest, or the text of why its file cannot be read."""
        root, column = self.reader.root, self.reader.column
        whole = [file for file, row in self.addresses if row == WHOLE_FILE]
        shards = sorted({file for file, row in self.addresses if row != WHOLE_FILE})
        of_file = partial(memo.of_each, root)
        found = dict(zip(whole, of_file(whole, deferred=deferred), strict=True)) if whole else {}
        if shards:
            packed = of_file(shards, self.reader.row_digests, f"rows of {column}")
            found.update(zip(shards, packed, strict=True))
        return [_digest_at(found[file], row) for file, row in self.addresses]


def _digest_at(found: bytes | str, row: int) -> bytes | str:
    if isinstance(found, str) or row == WHOLE_FILE:
        return found
    return found[row * DIGEST_BYTES : (row + 1) * DIGEST_BYTES]


def image_files(
    root: Location, names: list[str], labels: list[str | None], splits: list[str | None]
) -> ImageSet:
    """Files below `root`, whose paths are their ids."""
    samples = Samples(str(root), names, labels, splits)
    return ImageSet(samples, ImageReader(root), [Address(name) for name in names])


def report_unreadable(samples: Samples, reasons: Mapping[str, str]) -> None:
    """Name every image that is left out. To lose all of them is an error."""
    lines = [f"  {name!r}: {reason}" for name, reason in reasons.items()]
    if len(lines) == len(samples):
        raise UserError("\n".join([f"{samples.origin}: no image can be read.", *lines[:5]]))
    if lines:
        count = f"{len(lines):,} of {len(samples):,} images cannot be read and are left out"
        logger.warning("\n".join([f"{samples.origin}: {count}:", *lines]))
