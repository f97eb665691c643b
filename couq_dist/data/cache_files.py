"""The feature store's Parquet files. Each can be made again, so none is a reason to stop."""

import logging
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress

import pyarrow as pa

from couq_dist.errors import UserError
from couq_dist.io import parquet
from couq_dist.io.location import Location, StorageError

logger = logging.getLogger(__name__)

SHARD = re.compile(r"\d{20}-[0-9a-f]{12}\.parquet")
SHARD_BYTES = 2**24
SECONDS_AT_RISK = 10.0


def shard_name(like: str = "") -> str:
    """A new name, which sorts by the present time, or else beside the name `like`."""
    return f"{like[:20] or f'{time.time_ns():020d}'}-{uuid.uuid4().hex[:12]}.parquet"


def shards_in(folder: Location) -> dict[Location, int]:
    """Each shard's size, oldest first."""
    try:
        found = {info.base_name: info.size for info in folder.listing() if info.is_file}
    except OSError:  # a local folder that is closed to us, or is a file
        return {}
    return {folder / name: found[name] for name in sorted(found) if SHARD.fullmatch(name)}


def read(file: Location, columns: list[str] | None = None) -> pa.Table | None:
    """None if the file is gone, closed to us, of a newer format, or damaged, and then dropped."""
    try:
        table = parquet.read_versioned(file, columns)
    except StorageError:
        raise
    except parquet.DamagedFile:
        logger.warning(f"{file} is damaged. What it held will be computed again.")
        drop(file)
    except UserError:
        pass
    else:
        return table if set(table.column_names) >= set(columns or ()) else None
    return None


def drop(file: Location) -> None:
    with suppress(StorageError):
        file.delete()


def merge_small(shards: Mapping[Location, int], spare: int = 0) -> None:
    """Replace each run of small shards by one, if that saves more than `spare` files.

    The merged shard takes its parts' place in the order. It is there before they go, so a reader
    that misses one need only look again.
    """
    runs = list(_small_runs(shards))
    if sum(len(run) - 1 for run in runs) <= spare:
        return
    for run in runs:
        tables = {shard: table for shard in run if (table := read(shard)) is not None}
        if len(tables) > 1:
            merged = pa.concat_tables(tables.values()).combine_chunks()
            parquet.write_versioned(run[0].parent / shard_name(run[0].name), merged)
            for shard in tables:
                shard.delete()


def _small_runs(shards: Mapping[Location, int]) -> Iterator[list[Location]]:
    run: list[Location] = []
    room = SHARD_BYTES
    for shard, size in shards.items():
        if size > room or size > SHARD_BYTES // 4:
            yield from [run] if len(run) > 1 else []
            run, room = [], SHARD_BYTES
        if size <= SHARD_BYTES // 4:
            run.append(shard)
            room -= size
    yield from [run] if len(run) > 1 else []
