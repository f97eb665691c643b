"""Names for content, remembered so that an unchanged file is never read twice."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar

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
_TURN = 256  # files between two looks at the clock, and at Ctrl-C

_is_deferred = ContextVar("is_deferred", default=False)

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


def file_digest(file: Location) -> bytes:
    def compute() -> bytes:
        state = xxhash.xxh3_128()
        with file.filesystem.open_input_stream(file.path, compression=None) as stream:
            while block := stream.read_buffer(2**22):
                state.update(block)
        return state.digest()

    return file.request(compute)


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
        compute: Callable[[Location], bytes] = file_digest,
        kind: str = "file",
        deferred: dict[str, str] | None = None,
    ) -> list[bytes | str]:
        """Each file's digest, or the text of why it cannot be read. `kind` names `compute`.

        Under `deferred_hashing`, `deferred` gains the stamps of files whose digests are stand-ins.
        """
        key = content_key(str(root), kind)
        known = self._recall(key)
        may_defer = _is_deferred.get()
        results: list[bytes | str] = []
        stale: dict[int, files.Stamp] = {}
        for row, (name, stamp) in enumerate(zip(names, files.stamps(root, names), strict=True)):
            text, value = known.get(name, (None, b""))
            results.append(value if stamp else "there is no such file")
            if not stamp or stamp.text == text:
                continue
            if deferred is not None and may_defer and stamp.text and not root.locate(name).is_local:
                deferred[name] = stamp.text
                results[row] = digest(f"{root} {name} {stamp.text}".encode())
            else:
                stale[row] = stamp
        if not stale:
            return results

        fresh: Entries = {}

        def refresh(rows: Sequence[int]) -> None:
            for row in rows:
                try:
                    results[row] = value = compute(root.locate(names[row]))
                except (PermissionError, IsADirectoryError) as error:
                    results[row] = f"it cannot be opened: {error.strerror}"
                except OSError as error:  # It may pass, so it must not change the data set.
                    raise UserError(f"Cannot read {names[row]} in {root}: {error}") from None
                else:
                    if stale[row].text:
                        fresh[names[row]] = stale[row].text, value

        # Threads hide a network's latency and share out large files, but slow small local ones.
        is_small = sum(stamp.size for stamp in stale.values()) / len(stale) < _SMALL_FILE
        readers = 1 if root.is_local and is_small else _READERS
        step = _TURN if is_small else _READERS
        rows, since = list(stale), time.monotonic()
        try:
            with ThreadPoolExecutor(readers) as pool:
                for start in range(0, len(rows), step):
                    turn = rows[start : start + step]
                    list(pool.map(refresh, [turn[reader::readers] for reader in range(readers)]))
                    if time.monotonic() - since >= cache_files.SECONDS_AT_RISK:
                        self._add(key, fresh)
                        fresh, since = {}, time.monotonic()
                        ProgressBars().say(f"Hashing {root}: {start + len(turn):,}/{len(rows):,}")
        finally:
            self._add(key, fresh)
        return results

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
