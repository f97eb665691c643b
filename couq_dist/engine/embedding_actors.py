"""Embed a data set's images over a pool of actors, with Ray Data.

Ray Data carries only addresses out and embeddings back. Each actor reads and decodes its own
images, so no core waits for another stage, and the driver alone writes to the feature store.
"""

import logging
import math
import traceback
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import ray.data
from ray.cloudpickle import dumps, loads
from ray.exceptions import RayError

from couq_dist.compute.backend import Device
from couq_dist.data.backbone import Recipe
from couq_dist.data.embedding.allocator import keep_freed_memory
from couq_dist.data.features import FeatureSet, ImageFeatures, Progress
from couq_dist.data.images import Address, ImageReader
from couq_dist.data.store import Embedded
from couq_dist.engine.cluster import capacity
from couq_dist.errors import UserError

_FRUITLESS_PASSES = 3
_MOST_DECODERS = 32


class ActorPool(NamedTuple):
    actors: int
    cores: int
    gpus: int


class ImageEmbedder:
    def __init__(self, recipe: Recipe, reader: ImageReader, device: Device, cores: int) -> None:
        self._recipe, self._reader, self._device, self._cores = recipe, reader, device, cores
        keep_freed_memory()

    def __repr__(self) -> str:
        return f"embedder of {self._reader.root.name} with {self._recipe.backbone.title}"

    def __call__(self, row: pa.Table) -> pa.Table:
        number, addresses = loads(row["chunk"][0].as_py())
        # An error is returned: raised, Ray Data would take it for a lost actor and pass over it.
        result: Embedded | Exception
        try:
            result = self._embedder.embed(self._reader.fetch(addresses))
        except UserError as error:
            result = UserError(str(error))
        except Exception:
            result = RuntimeError(f"The {self!r} failed:\n{traceback.format_exc()}")
        return pa.table({"result": [dumps((number, result))]})

    @cached_property
    def _embedder(self) -> Any:
        from couq_dist.data.embedding.embedders import make_embedder

        return make_embedder(self._recipe, self._device, self._cores)


def extract_missing(features: FeatureSet, device: Device, progress: Progress | None = None) -> None:
    """Embed what the store lacks, on the cluster that this process is connected to."""
    if isinstance(features, ImageFeatures) and (pending := features.pending()):
        features.keep(_embed(features, pending, device), len(pending), progress)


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


def _embed(features: ImageFeatures, pending: list[Address], device: Device) -> Iterator[Embedded]:
    capacity.require([{"CPU": 1, "GPU": int(device == "cuda")}], f"an embedder on {device}")
    pool = size_pool(capacity.node_shapes(), device)
    chunks = dict(
        enumerate(features.images.reader.chunks(pending, device, pool.cores, pool.actors))
    )
    # Ray Data replaces a lost actor but drops its chunks, so those get another pass.
    fruitless, cause = 0, None
    while chunks:
        fruitless += 1
        if fruitless > _FRUITLESS_PASSES:
            raise RuntimeError(
                f"Actors keep dying on {sum(map(len, chunks.values())):,} images, from "
                f"{next(iter(chunks.values()))[0].file!r} on. The rest is kept. "
                "They may be short of memory, or one of these images may crash its decoder."
            ) from cause
        try:
            for number, result in _one_pass(features, chunks, device, pool):
                if isinstance(result, Exception):
                    raise result
                del chunks[number]
                fruitless = 0
                yield result
        except RayError as error:  # A node went, with a result or a starting actor on it.
            cause = error


def _one_pass(
    features: ImageFeatures, chunks: dict[int, list[Address]], device: Device, pool: ActorPool
) -> Iterator[tuple[int, Embedded | Exception]]:
    blocks = [pa.table({"chunk": [dumps(chunk)]}) for chunk in chunks.items()]
    actors = min(pool.actors, len(blocks))
    with _ray_data_settings(), _dismissed_afterwards() as name_an_actor:
        embedded = ray.data.from_arrow(blocks).map_batches(
            ImageEmbedder,
            fn_constructor_args=(features.recipe, features.images.reader, device, pool.cores),
            batch_size=1,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(
                min_size=1, max_size=actors, initial_size=actors, max_tasks_in_flight_per_actor=2
            ),
            num_cpus=pool.cores,
            num_gpus=pool.gpus,
            ray_remote_args_fn=name_an_actor,
            max_restarts=0,  # By default, an image that kills its actor is tried for ever.
        )
        for bundle in embedded.iter_internal_ref_bundles():
            for block in ray.get(bundle.block_refs):
                yield from map(loads, block["result"].to_pylist())


@contextmanager
def _dismissed_afterwards() -> Iterator[Callable[[], dict[str, str]]]:
    """Once one actor has died, Ray Data leaves the others alive, on cores that trials need."""
    prefix = f"embedder {uuid.uuid4().hex[:8]}"
    try:
        yield lambda: {"name": f"{prefix} {uuid.uuid4().hex[:8]}"}
    finally:
        for name in ray.util.list_named_actors():
            if name.startswith(prefix):
                with suppress(ValueError):  # it has just gone by itself
                    ray.kill(ray.get_actor(name))


@contextmanager
def _ray_data_settings() -> Iterator[None]:
    """Ray Data's progress and advice would bury ours. A notebook gets its own settings back."""
    context = ray.data.DataContext.get_current().copy()
    context.max_errored_blocks = -1
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logger = logging.getLogger("ray.data")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with ray.data.DataContext.current(context), warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "`ray_remote_args"
            )  # the only way to give `max_restarts`
            yield
    finally:
        logger.setLevel(level)
