"""Names for content, remembered so that an unchanged file is never read twice."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import xxhash

from couq_dist.errors import UserError
from couq_dist.io import files, parquet
from couq_dist.io.keys import content_key, digest
from couq_dist.io.location import Location

_READERS = 16
_SMALL_FILE = 2**18


def file_digest(file: Location) -> bytes:
    state = xxhash.xxh3_128()
    with file.filesystem.open_input_stream(file.path, compression=None) as stream:
        while block := stream.read_buffer(2**22):
            state.update(block)
    return state.digest()


class DigestMemo:
    """What has been computed from the files below each root, valid while their stamps are."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder

    def of_each(
        self,
        root: Location,
        names: Sequence[str],
        compute: Callable[[Location], bytes] = file_digest,
        kind: str = "file",
    ) -> list[bytes | str]:
        """Each file's digest, or the text of why it cannot be read. `kind` names `compute`."""
        memo = self._folder / f"{content_key(str(root), kind)}.parquet"
        known: dict[str, tuple[str, bytes]] = {}
        if memo.exists():
            stored = parquet.read_versioned(memo).to_pydict()
            entries = zip(stored["stamp"], stored["digest"], strict=True)
            known = dict(zip(stored["name"], entries, strict=True))

        results: list[bytes | str] = []
        stale: dict[int, files.Stamp] = {}
        for row, (name, stamp) in enumerate(zip(names, files.stamps(root, names), strict=True)):
            text, value = known.get(name, (None, b""))
            results.append(value if stamp else "there is no such file")
            if stamp and stamp.text != text:
                stale[row] = stamp
        if not stale:
            return results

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
                        known[names[row]] = stale[row].text, value

        # Threads hide a network's latency and share out large files, but slow small local ones.
        mean_size = sum(stamp.size for stamp in stale.values()) / len(stale)
        readers = 1 if root.is_local and mean_size < _SMALL_FILE else _READERS
        rows = list(stale)
        with ThreadPoolExecutor(readers) as pool:
            for start in range(0, len(rows), 1024):  # in turns, so that Ctrl-C is heard
                turn = rows[start : start + 1024]
                list(pool.map(refresh, [turn[reader::readers] for reader in range(readers)]))
        if known:
            texts, values = zip(*known.values(), strict=True)
            table = pa.table({"name": list(known), "stamp": texts, "digest": values})
            parquet.write_versioned(memo, table)
        return results

    def of_all(self, root: Location, names: Sequence[str]) -> str:
        """One name for the content of several files, all of which must be there."""
        found = []
        for name, result in zip(names, self.of_each(root, names), strict=True):
            if isinstance(result, str):
                raise UserError(f"Cannot read {root / name}: {result}.")
            found.append(result)
        return digest(b"".join(found)).hex()
