"""Names for content, remembered so that an unchanged file is never read twice."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from itertools import repeat
from typing import Any

import pyarrow as pa
import xxhash

from couq_dist.data import cache_files
from couq_dist.errors import UserError
from couq_dist.io import files, parquet
from couq_dist.io.keys import content_key, digest
from couq_dist.io.location import Location, StorageError
from couq_dist.io.progress import ProgressBars

_READERS = 16
_SMALL_FILE = 2**18
_TURN = 256  # files that are begun together
_BYTES_TO_SPREAD, _FILES_TO_SPREAD = 2**30, 20_000  # less is not worth the wait for a worker
_BYTES_A_TASK = 2**28

Stamps = dict[str, files.Stamp]
Compute = Callable[[Location], bytes]
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`, but on other machines."""

_is_deferred = ContextVar("is_deferred", default=False)
_spread = ContextVar[Spread | None]("spread", default=None)

Entries = dict[str, tuple[str, bytes]]
"""By a file's name, its stamp and what was computed from it."""


@contextmanager
def deferred_hashing() -> Iterator[None]:
    """Sources that are opened meanwhile leave it to workers to hash their images in a bucket."""
    token = _is_deferred.set(True)
    try:
        yield
    finally:
        _is_deferred.reset(token)


@contextmanager
def hashing_spread(spread: Spread) -> Iterator[None]:
    """Large sources that are opened meanwhile have `spread` hash what is not deferred."""
    token = _spread.set(spread)
    try:
        yield
    finally:
        _spread.reset(token)


def file_digest(file: Location) -> bytes:
    def compute() -> bytes:
        state = xxhash.xxh3_128()
        with file.filesystem.open_input_stream(file.path, compression=None) as stream:
            while block := stream.read_buffer(2**22):
                state.update(block)
        return state.digest()

    return file.request(compute)


def _computed(compute: Compute, root: Location, stale: Stamps) -> Iterator[tuple[str, bytes | str]]:
    """Each file's name, and its digest or why it cannot be read."""
    if not stale:
        return
    size, spread = sum(stamp.size for stamp in stale.values()), _spread.get()
    if size < _BYTES_TO_SPREAD and len(stale) < _FILES_TO_SPREAD:
        spread = None
    is_small = size / len(stale) < _SMALL_FILE
    # Threads hide a network's latency and share out large files, but slow small local ones.
    here = partial(_turn, compute, root, 1 if root.is_local and is_small else _READERS)
    step = _TURN if is_small else _READERS
    if spread:
        step = min(math.ceil(_BYTES_A_TASK * len(stale) / (size + 1)), _TURN)
    names = list(stale)
    turns = [{n: stale[n] for n in names[at : at + step]} for at in range(0, len(names), step)]
    elsewhere = spread(partial(_if_seen_alike, here, root), turns) if spread else repeat(None)
    for turn, results in zip(turns, elsewhere, strict=False):
        yield from results or here(turn)


def _turn(
    compute: Compute, root: Location, readers: int, turn: Stamps
) -> Iterator[tuple[str, bytes | str]]:
    def of(name: str) -> tuple[str, bytes | str]:
        try:
            return name, compute(root.locate(name))
        except (PermissionError, IsADirectoryError) as error:
            return name, f"it cannot be opened: {error.strerror}"
        except OSError as error:  # It may pass, so it must not change the data set.
            raise UserError(f"Cannot read {name} in {root}: {error}") from None

    with ThreadPoolExecutor(readers) as pool:
        yield from pool.map(of, turn) if readers > 1 else map(of, turn)


def _if_seen_alike(
    compute: Callable[[Stamps], Iterator[Any]], root: Location, turn: Stamps
) -> list[Any] | None:
    """Another node may have other files under these names, whose digests must not be kept."""
    return [*compute(turn)] if [*files.stamps(root, [*turn])] == [*turn.values()] else None


class DigestMemo:
    """What has been computed from the files below each root, valid while their stamps are.

    It only saves time: what is damaged or cannot be written is computed again.
    """

    def __init__(self, folder: Location) -> None:
        self._folder = folder

    def of_each(
        self,
        root: Location,
        names: Sequence[str],
        compute: Compute = file_digest,
        kind: str = "file",
        deferred: dict[str, str] | None = None,
    ) -> list[bytes | str]:
        """Each file's digest, or the text of why it cannot be read. `kind` names `compute`.

        Under `deferred_hashing`, `deferred` gains the stamps of files whose digests are stand-ins.
        """
        key = content_key(str(root), kind)
        known = self._recall(key)
        may_defer = _is_deferred.get()
        found: dict[str, bytes | str] = {}
        stale: Stamps = {}
        for name, stamp in zip(names, files.stamps(root, names), strict=True):
            text, value = known.get(name, (None, b""))
            found[name] = value if stamp else "there is no such file"
            if not stamp or stamp.text == text:
                continue
            if deferred is not None and may_defer and stamp.text and not root.locate(name).is_local:
                deferred[name] = stamp.text
                found[name] = digest(f"{root} {name} {stamp.text}".encode())
            else:
                stale[name] = stamp
        fresh: Entries = {}
        done, since = 0, time.monotonic()
        try:
            for name, result in _computed(compute, root, stale):
                found[name], done = result, done + 1
                if isinstance(result, bytes) and stale[name].text:
                    fresh[name] = stale[name].text, result
                if time.monotonic() - since >= cache_files.SECONDS_AT_RISK:
                    self._add(key, fresh)
                    fresh, since = {}, time.monotonic()
                    ProgressBars().say(f"Hashing {root}: {done:,}/{len(stale):,}")
        finally:
            self._add(key, fresh)
        return [found[name] for name in names]

    def of_all(self, root: Location, names: Sequence[str]) -> str:
        """One name for the content of several files, all of which must be there."""
        found = []
        for name, result in zip(names, self.of_each(root, names), strict=True):
            if isinstance(result, str):
                raise UserError(f"Cannot read {root / name}: {result}.")
            found.append(result)
        return digest(b"".join(found)).hex()

    def remember(self, root: Location, entries: Mapping[str, tuple[str, bytes]]) -> None:
        """Keep digests that were computed elsewhere, each beside its file's stamp."""
        self._add(content_key(str(root), "file"), dict(entries))

    def _recall(self, key: str) -> Entries:
        """`<key>.parquet`, brought up to date with the additions in the folder `<key>`."""
        whole = self._folder / f"{key}.parquet"
        additions = list(cache_files.shards_in(self._folder / key))
        known: Entries = {}
        for file in (whole, *additions):
            if (table := cache_files.read(file, ["name", "stamp", "digest"])) is not None:
                names, *values = table.to_pydict().values()
                known.update(zip(names, zip(*values, strict=True), strict=True))
        if additions and self._write(whole, known):
            for file in additions:
                cache_files.drop(file)
        return known

    def _add(self, key: str, entries: Entries) -> None:
        self._write(self._folder / key / cache_files.shard_name(), entries)

    def _write(self, file: Location, entries: Entries) -> bool:
        with suppress(StorageError):
            if entries:
                texts, values = zip(*entries.values(), strict=True)
                table = pa.table({"name": list(entries), "stamp": texts, "digest": values})
                parquet.write_versioned(file, table)
            return True
        return False
