"""Embeddings by the content of their images, shared by all data sets and sweeps.

    embeddings/<recipe key>/<name>.parquet   digest, embedding
    unreadable/<recipe key>/<name>.parquet   digest, reason
    recipes/, digests/                       what spares a finished run from torch and from reading
    datasets/                                built-in data sets

Files are written whole and never changed, so any number of writers need no lock, and an
interrupted one loses only what it had not yet written.
"""

import json
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from couq_dist.data.backbone import HUB, LOCAL_DIR, REVISION, Backbone, Recipe
from couq_dist.data.digests import DigestMemo
from couq_dist.errors import UserError
from couq_dist.io import files, parquet
from couq_dist.io.keys import DIGEST_BYTES, content_key
from couq_dist.io.location import Location, Place
from couq_dist.io.parquet import Vectors

_DIGEST = pa.binary(DIGEST_BYTES)
_SHARD_BYTES = 2**24
_GATHER_BYTES = 2**25
_SECONDS_AT_RISK = 10.0


def cache_folder() -> Path:
    """Where this user's embeddings and downloads go unless a config says otherwise."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("COUQ_CACHE") or caches / "couq").expanduser().absolute()


class Embedded(NamedTuple):
    """The outcome for some images, by the digests of the bytes that were really read."""

    digests: list[bytes]
    vectors: Vectors
    unreadable: dict[bytes, str]


@dataclass(frozen=True)
class FeatureStore:
    root: Location

    @classmethod
    def at(cls, place: Place | Location | None) -> "FeatureStore":
        return cls(Location.of(place or cache_folder()))

    @property
    def memo(self) -> DigestMemo:
        return DigestMemo(self.root / "digests")

    def recipe(self, backbone: Backbone) -> Recipe:
        """Only the first call for a backbone imports timm, which takes seconds."""
        weights = self._weights_digest(backbone)
        key = content_key(backbone.name, backbone.image_size, weights, version("timm"), REVISION)
        note = self.root / "recipes" / f"{key}.json"
        if note.exists():
            return Recipe.model_validate({**json.loads(note.read()), "backbone": backbone})
        from couq_dist.data.embedding.models import describe

        recipe = describe(backbone, weights)
        note.write(recipe.model_dump_json(exclude={"backbone"}).encode())
        return recipe

    def _weights_digest(self, backbone: Backbone) -> str | None:
        """None for weights that a name fixes for good, as timm's tags do."""
        if backbone.weights:
            checkpoint = Location.of(backbone.weights)
            return self.memo.of_all(checkpoint.parent, [checkpoint.name])
        if backbone.name.startswith(LOCAL_DIR):
            folder = Location.of(backbone.name.removeprefix(LOCAL_DIR))
        elif backbone.name.startswith(HUB):
            folder = Location.of(_hub_snapshot(backbone.name))
        else:
            return None
        return self.memo.of_all(folder, files.walk(folder))

    def cache(self, recipe: Recipe) -> "EmbeddingCache":
        return EmbeddingCache(
            self.root / "embeddings" / recipe.key, self.root / "unreadable" / recipe.key
        )


def _hub_snapshot(name: str) -> str:
    from huggingface_hub import snapshot_download

    repository, _, revision = name.removeprefix(HUB).partition("@")
    try:
        folder = snapshot_download(
            repository, revision=revision or None, allow_patterns=["*.json", "*.safetensors"]
        )
    except Exception as error:  # The hub's errors share no type.
        raise UserError(f"Cannot download the backbone {name!r}: {error}") from None
    if not any(Path(folder).glob("*.safetensors")):
        raise UserError(f"{name!r} has no safetensors file. Download it, and set `weights`.")
    return folder


@dataclass(frozen=True)
class EmbeddingCache:
    """What one recipe has made of the images that it has seen."""

    embeddings: Location
    failures: Location

    def unreadable(self) -> dict[bytes, str]:
        reasons: dict[bytes, str] = {}
        for shard in self.failures.children():
            stored = parquet.read_versioned(shard).to_pydict()
            reasons.update(zip(stored["digest"], stored["reason"], strict=True))
        return reasons

    def find(self, digests: Sequence[bytes]) -> "ShardRows":
        wanted = np.array(digests, dtype=f"S{DIGEST_BYTES}")
        distinct, inverse = np.unique(wanted, return_inverse=True)
        shard_of, row_of = np.full((2, len(distinct)), -1)
        shards = self.embeddings.children() if len(distinct) else []
        # Oldest first: where two writers embedded one image, the first answer keeps standing.
        for number, shard in enumerate(shards):
            column = parquet.read_versioned(shard, ["digest"])[0]
            held = np.array(column.to_pylist(), dtype=wanted.dtype)
            nearest = np.searchsorted(distinct, held).clip(max=len(distinct) - 1)
            rows = np.flatnonzero((distinct[nearest] == held) & (shard_of[nearest] < 0))
            shard_of[nearest[rows]], row_of[nearest[rows]] = number, rows
            if shard_of.min() >= 0:
                break
        return ShardRows(shards, shard_of[inverse], row_of[inverse])

    def keep(self, results: Iterator[Embedded]) -> None:
        """Store results as they come, also those that came before an error or Ctrl-C."""
        waiting: list[Embedded] = []
        since = time.monotonic()
        try:
            for result in results:
                waiting.append(result)
                is_full = sum(part.vectors.nbytes for part in waiting) >= _SHARD_BYTES
                if is_full or time.monotonic() - since >= _SECONDS_AT_RISK:
                    self._write(waiting)
                    waiting, since = [], time.monotonic()
        finally:
            self._write(waiting)

    def _write(self, parts: list[Embedded]) -> None:
        name = f"{time.time_ns():020d}-{uuid.uuid4().hex[:12]}.parquet"
        if digests := [digest for part in parts for digest in part.digests]:
            vectors = np.concatenate([part.vectors for part in parts if part.digests])
            columns = pa.array(digests, _DIGEST), parquet.vector_column(vectors)
            table = pa.table(columns, ["digest", "embedding"])
            parquet.write_versioned(self.embeddings / name, table)
        if reasons := {key: why for part in parts for key, why in part.unreadable.items()}:
            table = pa.table(
                [pa.array(reasons, _DIGEST), [*reasons.values()]], ["digest", "reason"]
            )
            parquet.write_versioned(self.failures / name, table)


@dataclass(frozen=True)
class ShardRows:
    """Where some images' embeddings lie. The shard of one that is not stored is -1."""

    shards: list[Location]
    shard_of: np.ndarray[tuple[int], np.dtype[np.int64]]
    row_of: np.ndarray[tuple[int], np.dtype[np.int64]]

    def vectors(self) -> Iterator[Vectors]:
        """The embeddings in the order asked for, in blocks of bounded size."""
        with parquet.opened(self.shards[self.shard_of[0]]) as first:
            width = first.schema_arrow.field("embedding").type.list_size
        step = max(1, _GATHER_BYTES // (4 * width))
        for start in range(0, len(self.shard_of), step):
            shard_of, row_of = (
                self.shard_of[start : start + step],
                self.row_of[start : start + step],
            )
            block = np.empty((len(shard_of), width), dtype=np.float32)
            for number in np.unique(shard_of):
                column = parquet.read_versioned(self.shards[number], ["embedding"])[0]
                stored = column.combine_chunks().flatten().to_numpy().reshape(-1, width)
                block[shard_of == number] = stored[row_of[shard_of == number]]
            yield block
