"""Listing the files in a folder or behind a URI, and telling cheaply whether one has changed."""

import os
import posixpath
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyarrow import fs

from couq_dist.errors import UserError
from couq_dist.io.location import Location

# What operating systems, archivers and network drives leave among a user's files.
_LITTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}

# A file could change again within its clock's tick, which is 2 s on FAT, and keep its stamp.
SETTLE_SECONDS = 2.0


class Stamp(NamedTuple):
    """What changes when a file does. `text` is empty for a file too fresh to tell."""

    size: int
    text: str


def suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def is_litter(path: str) -> bool:
    return any(map(_is_litter, path.split("/")))


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def read(file: Location) -> bytes:
    """A user's file, or a message that names it."""
    try:
        return file.read()
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error}") from None


def walk(root: Location, below: str = "") -> list[str]:
    """The sorted paths, from `root`, of the files under its folder `below`, less the litter."""
    folder = root / below if below else root
    try:
        found = _walk_local(folder.path, "", ()) if folder.is_local else _walk_remote(folder)
        return sorted(posixpath.join(below, name) if below else name for name in found)
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error}") from None


def _walk_local(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
    # A link keeps its own name, also a broken one, which is then reported as unreadable.
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if _is_litter(entry.name):
                continue
            if entry.name.encode(errors="ignore").decode() != entry.name:
                raise UserError(f"The name of {entry.path!r} is not UTF-8 text. Rename it.")
            if entry.is_dir():
                yield from _walk_local(entry.path, f"{prefix}{entry.name}/", (*above, real))
            else:
                yield prefix + entry.name


def _walk_remote(folder: Location) -> Iterator[str]:
    base = folder.path.rstrip("/")
    for info in folder.listing(recursive=True):
        name = info.path[len(base) + 1 :]
        if info.is_file and not is_litter(name):
            yield name


def stamps(root: Location, names: Sequence[str]) -> Iterator[Stamp | None]:
    """Each file's stamp, or None where there is no such file."""
    settled = (time.time() - SETTLE_SECONDS) * 1e9
    listings: dict[Location, dict[str, fs.FileInfo]] = {}
    for name in names:
        file = root.locate(name)
        facts = _local_facts(file.path) if file.is_local else _remote_facts(file, listings)
        yield Stamp(facts[0], str(facts) if facts[-1] < settled else "") if facts else None


def _local_facts(path: str) -> tuple[int, ...] | None:
    try:
        stat = os.stat(path)  # noqa: PTH116 (a Path would double the time)
    except (OSError, ValueError):
        return None
    # `cp -p` and archives keep the modification time, but nothing keeps the change time.
    return stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns


def _remote_facts(
    file: Location, listings: dict[Location, dict[str, fs.FileInfo]]
) -> tuple[int, ...] | None:
    folder = file.parent
    if folder not in listings:  # one request for a thousand files, in place of one for each
        listings[folder] = {info.base_name: info for info in folder.listing() if info.is_file}
    info = listings[folder].get(file.name)
    return info and (info.size, info.mtime_ns or time.time_ns())
