"""What a feature store holds, and making it smaller. Files that it did not write are left alone."""

import itertools
import json
import re
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from pyarrow import fs

from couq_dist.data import cache_files
from couq_dist.data.backbone import Backbone, Precision, Recipe
from couq_dist.data.store import FeatureStore
from couq_dist.data.white_level import LEVELS
from couq_dist.errors import UserError, suggest
from couq_dist.io.location import Location, Place

_KEY = "[0-9a-f]{24}"
_DRAFT = r"\.[0-9a-f]{32}\.draft"
_OURS = {
    "embeddings": rf"(?P<key>{_KEY})/({cache_files.SHARD.pattern}|{_DRAFT})",
    "unreadable": rf"(?P<key>{_KEY})(-16)?/({cache_files.SHARD.pattern}|{_DRAFT})",
    "digests": rf"{_KEY}(\.parquet|/{cache_files.SHARD.pattern})|({_KEY}/)?{_DRAFT}",
    "recipes": rf"{_KEY}\.json|{_DRAFT}",
    "datasets": rf"(digits|cifar100-train|cifar100-test)\.parquet|{_DRAFT}",
}
_DAY = 86_400

Files = dict[Location, fs.FileInfo]


@dataclass(frozen=True)
class CacheEntry:
    """One backbone's embeddings, by their key, or one of the store's other folders."""

    name: str
    holds: str
    files: int
    size: int
    """In bytes."""
    written: datetime


def cache_contents(store: Place | None = None) -> list[CacheEntry]:
    """What a feature store holds, largest first.

    Parameters
    ----------
    store : its folder or URI; by default `$COUQ_CACHE`, or `~/.cache/couq`.

    Example
    -------
    >>> sum(entry.size for entry in cache_contents())  # doctest: +SKIP
    41502210
    """
    root = FeatureStore.at(store).root
    found = _our_files(root)
    holds = {
        "digests": "hashes of files",
        "recipes": "backbones' transforms",
        "datasets": "built-in data sets",
        **_backbones(found.get("recipes", {})),
    }
    entries = [
        CacheEntry(
            name,
            holds.get(name, "embeddings"),
            len(files),
            sum(info.size for info in files.values()),
            datetime.fromtimestamp(max(map(_written, files.values())), UTC),
        )
        for name, files in found.items()
    ]
    return sorted(entries, key=lambda entry: -entry.size)


def prune_cache(
    store: Place | None = None, *, remove: Collection[str] = (), older_than: float | None = None
) -> int:
    """Drop what is damaged or half written, merge small files, and return the bytes freed.

    Parameters
    ----------
    store : as for `cache_contents`.
    remove : entries to drop whole, by their names or their backbone's, or "all".
    older_than : also drop each entry to which nothing was added for this many days.

    Example
    -------
    >>> prune_cache(remove=["resnet50"], older_than=90)  # doctest: +SKIP
    33554432
    """
    root, before = FeatureStore.at(store).root, cache_contents(store)
    called = {entry.name: {entry.name, entry.holds.partition(",")[0], "all"} for entry in before}
    for name in set(remove).difference({"all"}, *called.values()):
        raise UserError(f"{root} holds no {name!r}. {suggest(name, set().union(*called.values()))}")
    now = time.time()
    gone = {
        entry.name
        for entry in before
        if called[entry.name].intersection(remove)
        or (older_than is not None and now - entry.written.timestamp() > older_than * _DAY)
    }
    found = _our_files(root)
    if "all" not in remove and "recipes" not in remove:
        gone.discard("recipes")  # which names the entries that stay
    for name, files in found.items():
        for file, info in files.items():
            is_abandoned = file.name.endswith(".draft") and now - _written(info) > _DAY
            if name in gone or is_abandoned:
                file.delete()
            elif file.name.endswith(".parquet"):
                cache_files.read(file)  # drops it if it is damaged
        for folder in {file.parent for file in files}:
            if name not in gone and name != "digests":
                cache_files.merge_small(cache_files.shards_in(folder))
            elif folder.is_local:
                with suppress(OSError):  # unless it is empty
                    Path(folder.path).rmdir()
    after = cache_contents(store)
    return max(0, sum(entry.size for entry in before) - sum(entry.size for entry in after))


def _our_files(root: Location) -> dict[str, Files]:
    found: dict[str, Files] = defaultdict(dict)
    for name, pattern in _OURS.items():
        try:
            listed = (folder := root / name).listing(recursive=True)
        except OSError as error:
            raise UserError(f"Cannot list {folder}: {error}") from None
        for info in listed:
            below = info.path[len(folder.path) + 1 :]
            if info.is_file and (ours := re.fullmatch(pattern, below)):
                found[ours.groupdict().get("key", name)][folder / below] = info
    return dict(found)


def _written(info: fs.FileInfo) -> float:
    return float(info.mtime_ns / 1e9 if info.mtime_ns else time.time())


def _backbones(notes: Files) -> dict[str, str]:
    """A key is a hash, so its backbone is found by trying those that the store has seen."""
    found = {}
    for note in notes:
        with suppress(OSError, ValueError, TypeError):
            fields = json.loads(note.read())
            for precision, level in itertools.product(get_args(Precision), LEVELS):
                backbone = Backbone(name="", precision=precision, white_level=level)
                recipe = Recipe.model_validate({**fields, "backbone": backbone})
                size = f"{recipe.transform.input_size[-1]} px"
                white = [f"white at {level}"] if level != LEVELS[-1] else []
                found[recipe.key] = ", ".join([recipe.architecture, size, precision, *white])
    return found
