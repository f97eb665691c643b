"""Reading the feature store: shuffled against in order, and from many small shards against few.

CPU seconds, as ratios in one run. Both should stay near 1 as `--rows` grows.
"""

import argparse
import tempfile
import time
from collections.abc import Callable

import numpy as np

from couq_dist.data.embedding_cache import Embedded, EmbeddingCache
from couq_dist.io.location import Location

WIDTH = 384


def _seconds(function: Callable[[], object]) -> float:
    began = time.process_time()
    function()
    return time.process_time() - began


def _filled(folder: Location, digests: list[bytes], shard_rows: int) -> EmbeddingCache:
    cache = EmbeddingCache(folder / "embeddings", folder / "unreadable")
    vectors = np.random.default_rng(0).random((shard_rows, WIDTH), dtype=np.float32)
    for start in range(0, len(digests), shard_rows):
        part = digests[start : start + shard_rows]
        cache.keep([Embedded(part, vectors[: len(part)], {})])
    return cache


def _load(cache: EmbeddingCache, digests: list[bytes], in_blocks: bool = False) -> float:
    def again() -> None:
        raise RuntimeError("An embedding is missing.")

    def read() -> None:
        cache.compact()
        found = cache.find(digests)
        for _ in found.blocks(again) if in_blocks else [found.gather(again)]:
            pass

    return _seconds(read)


def _row(name: str, seconds: float, base: float) -> None:
    print(f"{name:<58} {seconds:7.2f} s  {seconds / base:5.2f}×", flush=True)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000)
    rows = parser.parse_args(arguments).rows
    rng = np.random.default_rng(0)
    digests = [rng.bytes(16) for _ in range(rows)]
    shuffled = [digests[row] for row in rng.permutation(rows)]
    with tempfile.TemporaryDirectory() as folder:
        root = Location.of(folder)
        cache = _filled(root / "large", digests, 10_000)
        _load(cache, digests)  # imports, and the page cache
        for in_blocks, how in ((False, "at once"), (True, "in blocks")):
            _row(f"{rows:,} rows {how}, in order", base := _load(cache, digests, in_blocks), base)
            _row(f"{rows:,} rows {how}, shuffled", _load(cache, shuffled, in_blocks), base)

        some = digests[:50_000]
        _row(f"{len(some):,} rows, from large shards", base := _load(cache, some), base)
        small = _filled(root / "small", some, 10)
        _row("the same from shards of 10: the load that merges them", _load(small, some), base)
        _row("the same: every later load", _load(small, some), base)
