"""Embed a data set's images over a pool of actors, with Ray Data.

A block is a piece of the data set, as the columns `file` and `row`. Each actor reads, hashes,
decodes and embeds its own images, so no core waits for another stage, and writes its own shards.
"""

import math
import time
import uuid
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import ray.data
from numpy.typing import NDArray

from couq_dist.compute.backend import Device
from couq_dist.data import cache_files
from couq_dist.data.backbone import Recipe
from couq_dist.data.embedding.allocator import keep_freed_memory
from couq_dist.data.embedding_cache import Embedded, EmbeddingCache
from couq_dist.data.features import FeatureSet, ImageFeatures, OnProgress
from couq_dist.data.images import Address, Encoded, ImageReader
from couq_dist.engine.attempts import counting_attempts
from couq_dist.engine.cluster import capacity
from couq_dist.engine.cluster.startup import quiet
from couq_dist.errors import UserError
from couq_dist.io.keys import DIGEST_BYTES, digest
from couq_dist.io.location import Location, StorageError

ATTEMPTS = 4
_MOST_DECODERS = 32
_PIECES_AN_ACTOR = 8  # so that the actors end together
_MOST_IMAGES_A_CORE = 1024  # in a piece: it makes a shard, and a lost actor's is done again

_KEY = np.dtype(f"S{DIGEST_BYTES}")
_DIGEST = pa.binary(DIGEST_BYTES)
ADDRESSES = pa.schema({"file": pa.string(), "row": pa.int64()})
OUTCOMES = pa.schema(
    {
        "images": pa.int64(),
        "hashed": pa.map_(pa.string(), _DIGEST),  # by file, where the driver lacked the digest
        # These three hold what an actor that cannot see the feature store leaves to the driver.
        "digests": pa.list_(_DIGEST),
        "values": pa.large_list(pa.float32()),
        "unreadable": pa.map_(_DIGEST, pa.string()),
        "mistake": pa.string(),
    }
)


class ActorPool(NamedTuple):
    actors: int
    cores: int
    gpus: int


@dataclass(frozen=True)
class Assignment:
    """What all of a pool's actors share."""

    recipe: Recipe
    reader: ImageReader
    cache: EmbeddingCache
    beacon: Location  # a file that only those see who share the driver's feature store
    stored: NDArray[np.bytes_] | None  # sorted digests, if the actors are to do the hashing
    device: Device
    cores: int
    chunk: int  # images at a time


class ImageEmbedder:
    def __init__(self, assignment: Assignment, attempts: Any) -> None:
        self._work, self._attempts = assignment, attempts
        keep_freed_memory()

    def __repr__(self) -> str:
        return f"embedder of {self._work.reader.root.name} with {self._work.recipe.backbone.title}"

    def __call__(self, piece: pa.Table) -> pa.Table:
        addresses = list(map(Address, piece["file"].to_pylist(), piece["row"].to_pylist()))
        try:
            if ray.get(self._attempts.begin.remote(addresses[0])) > ATTEMPTS:
                raise UserError(
                    f"Actors keep dying on {len(addresses):,} images, from {addresses[0].file!r} "
                    "on. They may be short of memory, or one of these images may crash its "
                    "decoder. What has been embedded is kept."
                )
            outcome = self._embed_piece(addresses)
        except UserError as error:  # Raised, it would reach the user inside Ray's tracebacks.
            outcome = {"mistake": str(error)}
        return pa.Table.from_pylist([outcome], OUTCOMES)

    def _embed_piece(self, addresses: Sequence[Address]) -> dict[str, Any]:
        work, hashed = self._work, dict[str, bytes]()

        def results() -> Iterator[Embedded]:
            for start in range(0, len(addresses), work.chunk):
                images = work.reader.fetch(addresses[start : start + work.chunk])
                if images := [image for image in images if self._is_new(image, hashed)]:
                    yield self._embedder.embed(images)

        left = []
        if work.beacon.exists():
            work.cache.keep(results())
        else:
            left = list(results())
        values = [part.vectors.ravel() for part in left]
        return {
            "images": len(addresses),
            "hashed": hashed,
            "digests": [found for part in left for found in part.digests],
            "values": np.concatenate(values) if values else [],
            "unreadable": {key: why for part in left for key, why in part.unreadable.items()},
        }

    def _is_new(self, image: Encoded, hashed: dict[str, bytes]) -> bool:
        stored = self._work.stored
        if stored is None or isinstance(image.content, str):
            return True
        hashed[image.name] = found = digest(image.content)
        key = np.array(found, _KEY)
        return bool(stored.searchsorted(key, "left") == stored.searchsorted(key, "right"))

    @cached_property
    def _embedder(self) -> Any:
        from couq_dist.data.embedding.embedders import make_embedder

        return make_embedder(self._work.recipe, self._work.device, self._work.cores)


def extract_missing(
    features: FeatureSet, device: Device, progress: OnProgress | None = None
) -> None:
    """Embed what the store lacks, on the cluster that this process is connected to.

    Features that are provisional have their true digests when they are next opened.
    """
    if not isinstance(features, ImageFeatures) or not (pending := features.pending()):
        return
    with closing(_outcomes(features, pending, device)) as outcomes:
        left = _recorded(outcomes, features, len(pending), progress or (lambda *_: None))
        with closing(left):
            features.cache.keep(left, or_hold=not features.is_provisional)
    if not features.is_provisional and (changed := features.pending()):
        raise UserError(
            f"{features.samples.origin}: {changed[0].file!r} changed while it was being read, or "
            "differs between nodes. Run again once it is settled; the rest is kept."
        )


def size_pool(shapes: list[dict[str, float]], device: Device) -> ActorPool:
    """An actor for each GPU, with its share of the cores to decode; or else actors on all cores."""
    if device == "cuda":
        nodes = [(int(s.get("CPU", 0)), int(s["GPU"])) for s in shapes if s.get("GPU", 0) >= 1]
        share = min(cpus // gpus for cpus, gpus in nodes)
        cores = min(max(share, 1), _MOST_DECODERS)
        return ActorPool(sum(min(gpus, cpus // cores) for cpus, gpus in nodes), cores, 1)
    counts = [int(shape["CPU"]) for shape in shapes if shape.get("CPU", 0) >= 1]
    # Each actor holds a copy of torch and of the model, so on large nodes a few cores share one.
    cores = math.gcd(4, *counts) if min(counts) >= 8 else 1
    return ActorPool(sum(counts) // cores, cores, 0)


def _outcomes(
    features: ImageFeatures, pending: list[Address], device: Device
) -> Generator[pa.StructScalar, None, None]:
    """A row of OUTCOMES for each piece, as it ends."""
    pool, reader = size_pool(capacity.node_shapes(), device), features.images.reader
    chunk = len(reader.chunks(pending, device, pool.cores, pool.actors)[0])
    share = min(len(pending) // (_PIECES_AN_ACTOR * pool.actors), _MOST_IMAGES_A_CORE * pool.cores)
    size = chunk * max(share // chunk, 1)
    pieces = [
        pa.table([*zip(*pending[start : start + size], strict=True)], schema=ADDRESSES)
        for start in range(0, len(pending), size)
    ]
    stored = _stored_digests(features.cache) if features.is_provisional else None
    actors = min(pool.actors, len(pieces))
    with _beacon(features.cache) as beacon, counting_attempts() as attempts, quiet("ray.data"):
        assignment = Assignment(
            features.recipe, reader, features.cache, beacon, stored, device, pool.cores, chunk
        )
        addresses = ray.data.from_arrow(pieces)
        addresses.context.enable_progress_bars = False
        addresses.context.print_on_execution_start = False
        embedded = addresses.map_batches(
            ImageEmbedder,
            fn_constructor_args=(assignment, attempts),
            batch_size=size,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(
                min_size=1, max_size=actors, initial_size=actors, max_tasks_in_flight_per_actor=2
            ),
            num_cpus=pool.cores,
            num_gpus=pool.gpus,
        )
        blocks: Iterable[pa.Table] = embedded.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        )
        for block in blocks:
            yield from block.to_struct_array()


def _recorded(
    outcomes: Iterator[pa.StructScalar], features: ImageFeatures, total: int, progress: OnProgress
) -> Generator[Embedded, None, None]:
    """Keep the digests that actors have found, and yield what they have left to be stored."""
    done, hashed, since = 0, dict[Address, bytes](), time.monotonic()
    progress(done, total)
    try:
        for outcome in outcomes:
            if mistake := outcome["mistake"].as_py():
                raise UserError(mistake)
            digests, values = outcome["digests"].as_py(), outcome["values"].values.to_numpy()
            vectors = values.reshape(len(digests), len(values) // max(len(digests), 1))
            yield Embedded(digests, vectors, dict(outcome["unreadable"].as_py()))
            hashed |= {Address(file): found for file, found in outcome["hashed"].as_py()}
            if time.monotonic() - since >= cache_files.SECONDS_AT_RISK:
                features.remember(hashed)
                hashed, since = {}, time.monotonic()
            done += outcome["images"].as_py()
            progress(done, total)
    finally:
        features.remember(hashed)


def _stored_digests(cache: EmbeddingCache) -> NDArray[np.bytes_]:
    """Once for all actors, each of which would otherwise read every shard for every piece."""
    tables = (cache.read(shard, ["digest"]) for shard in cache_files.shards_in(cache.embeddings))
    parts = [np.array(table[0].to_pylist(), _KEY) for table in tables if table is not None]
    return np.sort(np.concatenate([np.array(list(cache.unreadable()), _KEY), *parts]))


@contextmanager
def _beacon(cache: EmbeddingCache) -> Iterator[Location]:
    file = cache.embeddings / f".{uuid.uuid4().hex}"
    with suppress(StorageError):  # then the driver holds the embeddings for this run
        file.write(b"")
    try:
        yield file
    finally:
        with suppress(StorageError):
            file.delete()
