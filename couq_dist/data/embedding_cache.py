"""What one recipe has made of the images that it has seen, by the digests of their bytes."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from couq_dist.data import cache_files
from couq_dist.io import parquet
from couq_dist.io.keys import DIGEST_BYTES
from couq_dist.io.location import Location, StorageError, needing_room
from couq_dist.io.parquet import Vectors

logger = logging.getLogger(__name__)

_DIGEST = pa.binary(DIGEST_BYTES)
_KEY = np.dtype(f"S{DIGEST_BYTES}")
_BLOCK_BYTES = 2**25
_MOST_HELD_BYTES = 2**30
_SPARE_SHARDS = 32  # as many as may lie about unmerged
_FRUITLESS_SEARCHES = 3

Indices = NDArray[np.intp]
Shard: TypeAlias = Location | pa.Table


class Embedded(NamedTuple):
    """The outcome for some images, by the digests of the bytes that were really read."""

    digests: list[bytes]
    vectors: Vectors
    unreadable: dict[bytes, str]


@dataclass(frozen=True)
class EmbeddingCache:
    embeddings: Location
    failures: Location
    _held: list[pa.Table] = field(default_factory=list, compare=False, repr=False)
    _held_reasons: dict[bytes, str] = field(default_factory=dict, compare=False, repr=False)
    _unsound: set[Location] = field(default_factory=set, compare=False, repr=False)

    def unreadable(self) -> dict[bytes, str]:
        reasons = dict(self._held_reasons)
        for shard in cache_files.shards_in(self.failures):
            if (table := self.read(shard, ["digest", "reason"])) is not None:
                reasons.update(zip(*table.to_pydict().values(), strict=True))
        return reasons

    def find(self, digests: Sequence[bytes] | NDArray[np.bytes_]) -> "ShardRows":
        wanted = np.asarray(digests, dtype=_KEY)
        distinct, inverse = np.unique(wanted, return_inverse=True)
        shard_of, row_of = np.full((2, len(distinct)), -1)
        shards: list[Shard] = []
        seen: set[Location] = set()
        lacking = len(distinct)
        # Another process may merge shards meanwhile, so list them until none has gone missing.
        listed: list[Shard] = (
            [*cache_files.shards_in(self.embeddings), *self._held] if lacking else []
        )
        while listed and lacking:
            has_lost_one = False
            # Oldest first: where two writers embedded one image, the first answer keeps standing.
            for shard in listed:
                if (table := self.read(shard, ["digest"])) is None:
                    has_lost_one = True
                    continue
                column = table[0].combine_chunks()
                held = np.frombuffer(column.buffers()[1], _KEY, len(column))
                nearest = np.searchsorted(distinct, held).clip(max=len(distinct) - 1)
                rows = np.flatnonzero((distinct[nearest] == held) & (shard_of[nearest] < 0))
                found, first = np.unique(nearest[rows], return_index=True)
                shard_of[found], row_of[found] = len(shards), rows[first]
                shards.append(shard)
                if not (lacking := lacking - len(found)):
                    break
            seen.update(shard for shard in listed if isinstance(shard, Location))
            again = cache_files.shards_in(self.embeddings) if has_lost_one else {}
            listed = [shard for shard in again if shard not in seen]
        return ShardRows(self, wanted, shards, shard_of[inverse], row_of[inverse])

    def read(self, shard: Shard, columns: list[str]) -> pa.Table | None:
        if not isinstance(shard, Location):
            return shard.select(columns)
        table = None if shard in self._unsound else cache_files.read(shard, columns)
        if table is None:
            self._unsound.add(shard)  # since a read-only store keeps it
        return table

    def keep(self, results: Iterable[Embedded], or_hold: bool = False) -> None:
        """Store results as they come, also those that came before an error or Ctrl-C.

        With `or_hold`, what cannot be written stays in this object, up to a bound.
        """
        waiting: list[Embedded] = []
        since, size = time.monotonic(), 0
        try:
            for result in results:
                waiting.append(result)
                size += result.vectors.nbytes
                is_due = time.monotonic() - since >= cache_files.SECONDS_AT_RISK
                if is_due or size >= cache_files.SHARD_BYTES:
                    due, waiting, since, size = waiting, [], time.monotonic(), 0
                    self._write(due, or_hold)
        finally:
            self._write(waiting, or_hold)

    def compact(self, spare: int = _SPARE_SHARDS) -> None:
        """Merge small shards if that saves more than `spare` files, and the store allows it."""
        for folder in (self.embeddings, self.failures):
            shards = cache_files.shards_in(folder)
            with suppress(StorageError):
                cache_files.merge_small(shards, spare)

    def _write(self, parts: list[Embedded], or_hold: bool) -> None:
        name, table = cache_files.shard_name(), None
        reasons = {key: why for part in parts for key, why in part.unreadable.items()}
        try:
            if digests := [digest for part in parts for digest in part.digests]:
                vectors = np.concatenate([part.vectors for part in parts if part.digests])
                columns = pa.array(digests, _DIGEST), parquet.vector_column(vectors)
                table = pa.table(columns, ["digest", "embedding"])
                parquet.write_versioned(self.embeddings / name, table)
            if reasons:
                columns = pa.array(reasons, _DIGEST), pa.array(reasons.values())
                parquet.write_versioned(
                    self.failures / name, pa.table(columns, ["digest", "reason"])
                )
        except StorageError as error:
            if not or_hold or sum(held.nbytes for held in self._held) > _MOST_HELD_BYTES:
                raise
            if not (self._held or self._held_reasons):
                logger.warning(f"The new embeddings serve this run only. {error}")
            self._held.extend([] if table is None else [table])
            self._held_reasons.update(reasons)


@dataclass(frozen=True)
class ShardRows:
    """Where some images' embeddings lie. The shard of one that is not stored is -1."""

    cache: EmbeddingCache
    digests: NDArray[np.bytes_]
    shards: list[Shard]
    shard_of: Indices
    row_of: Indices

    def take(self, rows: Indices | slice) -> "ShardRows":
        digests, shard_of, row_of = self.digests[rows], self.shard_of[rows], self.row_of[rows]
        return ShardRows(self.cache, digests, self.shards, shard_of, row_of)

    def gather(self, embed_again: Callable[[], None]) -> Vectors:
        """The embeddings in the order asked for, with each shard read once."""
        vectors = np.empty((0, 0), dtype=np.float32)
        for places, piece in self._pieces(embed_again):
            if not len(vectors):
                vectors = np.empty((len(self.digests), piece.shape[1]), dtype=np.float32)
            vectors[places] = piece
        return vectors

    def blocks(self, embed_again: Callable[[], None]) -> Iterator[Vectors]:
        """The same in blocks of bounded size, in time that is linear whatever the order."""
        count, width = len(self.digests), self.take(slice(1)).gather(embed_again).shape[1]
        step = max(1, _BLOCK_BYTES // (4 * width))
        blocks = [slice(start, start + step) for start in range(0, count, step)]
        reads = sum(len(np.unique(self.shard_of[block])) for block in blocks)
        if reads <= 2 * len(np.unique(self.shard_of)) + len(blocks):
            yield from (self.take(block).gather(embed_again) for block in blocks)
            return
        # Each block draws on many shards. Copy every shard's rows to their blocks' parts of a
        # temporary file, and then put each part in order.
        filled, order = np.arange(0, count, step), np.empty(count, dtype=np.intp)
        with needing_room(tempfile.gettempdir()), tempfile.TemporaryFile() as spill:
            for places, piece in self._pieces(embed_again):
                for rows in _runs(np.arange(len(places)), places // step):
                    start = filled[number := places[rows[0]] // step]
                    spill.seek(int(start) * 4 * width)
                    spill.write(piece[rows].data)
                    order[places[rows]] = np.arange(len(rows)) + start - number * step
                    filled[number] += len(rows)
            spill.seek(0)
            for block in blocks:
                stretch = np.frombuffer(spill.read(step * 4 * width), np.float32)
                yield stretch.reshape(-1, width)[order[block]]

    def _pieces(self, embed_again: Callable[[], None]) -> Iterator[tuple[Indices, Vectors]]:
        """For each shard, ascending places in the order asked for, and their embeddings."""
        found, places, fruitless = self, np.arange(len(self.digests)), 0
        while fruitless < _FRUITLESS_SEARCHES:
            lost = []
            for rows in _runs(np.argsort(found.shard_of, kind="stable"), found.shard_of):
                number = found.shard_of[rows[0]]
                table = (
                    self.cache.read(found.shards[number], ["embedding"]) if number >= 0 else None
                )
                if table is None:  # merged into another, deleted or damaged
                    lost.append(places[rows])
                else:
                    stored = table[0].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
                    yield places[rows], stored[found.row_of[rows]]
            if not lost:
                return
            fruitless += sum(map(len, lost)) == len(places)
            places = np.sort(np.concatenate(lost))
            if (found := self.cache.find(self.digests[places])).shard_of.min() < 0:
                embed_again()
                found = self.cache.find(self.digests[places])
        raise StorageError(f"What is written to {self.cache.embeddings} cannot be read back.")


def _runs(rows: Indices, keys: Indices) -> list[Indices]:
    """`rows`, cut wherever their key changes."""
    return np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1) if len(rows) else []
