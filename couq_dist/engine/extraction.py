"""From a source of images to one table of embeddings."""

from collections.abc import Callable
from functools import partial

from couq_dist.compute.backend import Device, DeviceChoice, resolve_device
from couq_dist.data.backbone import DEFAULT_BACKBONE, Backbone
from couq_dist.data.digests import deferred_hashing
from couq_dist.data.features import FeatureSet, ImageFeatures, OnProgress
from couq_dist.data.loading import embed_missing, open_features
from couq_dist.data.source import Source
from couq_dist.engine.cluster.startup import is_embedded, ray_session
from couq_dist.engine.hashing import hashing_on_workers
from couq_dist.errors import UserError
from couq_dist.io import files, parquet
from couq_dist.io.location import Location, Place
from couq_dist.io.progress import ProgressBars

# Actors take 10 s to start, and each holds torch. Threads take turns at the interpreter for about
# 1 ms an image, which matters only when both images and cores are many.
FEW_IMAGES, FEW_CORES = 10_000, 4


def extract(
    source: Source | Place,
    output: Place,
    backbone: Backbone | str = DEFAULT_BACKBONE,
    *,
    store: Place | None = None,
    device: DeviceChoice = "auto",
    address: str | None = None,
) -> int:
    """Write a Parquet table of `id`, `label` and `embedding`, and return its number of rows.

    Only what the feature store lacks is embedded: on the cluster if there is one, and else in this
    process, unless there are so many images and cores that starting Ray pays.

    Parameters
    ----------
    source : path, URI or Source
        A folder of images, a CSV manifest, image Parquet, or a built-in data set's name.
    output : path or URI
        The table to write. An earlier output is replaced, and any other file refused.
    backbone : str or Backbone
        A timm name, or a fuller description.
    store : path or URI, optional
        The feature store, by default this user's cache.
    device : {"auto", "cpu", "cuda"}
    address : str, optional
        A cluster to join, as HOST:PORT or "auto".

    Examples
    --------
    >>> extract("photos", "photos.parquet")  # doctest: +SKIP
    27000
    """
    source, backbone = Source.of(source), Backbone.model_validate(backbone).anchored(".")
    table = Location.of(output)
    _check_output(table)

    def opened(device: Device) -> ImageFeatures:
        features = open_features(source, backbone, store=store, device=device)
        if not isinstance(features, ImageFeatures):
            raise UserError(
                f"{source.origin} holds embeddings already. Use it as it is, or set "
                "`image_column` to embed the images that it holds too."
            )
        return features

    with ProgressBars() as display:
        progress = partial(display.embedded, backbone.title)
        if is_embedded(address):
            features = opened(device := resolve_device(device))
            if features.missing <= FEW_IMAGES or _has_few_cores():
                embed_missing(features, device, progress)
                return features.write(table)
            with ray_session():
                embed_on_ray(features, device, progress, display.say)
        else:
            from couq_dist.engine.cluster.placement import declared_device

            with ray_session(address), deferred_hashing(), hashing_on_workers(display.say):
                features = opened(device := declared_device(device))
                embed_on_ray(features, device, progress, display.say)
    return (opened(device) if features.is_provisional else features).write(table)


def embed_on_ray(
    features: FeatureSet, device: Device, progress: OnProgress | None, note: Callable[[str], None]
) -> None:
    """Embed what the store lacks on the Ray that is connected, once it has a worker for that."""
    if features.missing:
        from couq_dist.engine.cluster import capacity, placement
        from couq_dist.engine.embedding_actors import extract_missing

        capacity.require([{"CPU": 1, "GPU": int(device == "cuda")}], f"an embedder on {device}")
        placement.wait_for_a_worker(device, note)
        extract_missing(features, device, progress)


def _has_few_cores() -> bool:
    from joblib import cpu_count  # which knows a container's limit

    return cpu_count() <= FEW_CORES


def _check_output(table: Location) -> None:
    if files.suffix(table.name) not in parquet.SUFFIXES or table.is_folder():
        raise UserError(f"The output {table} must be a file whose name ends in .parquet.")
    if table.exists():
        with parquet.opened(table) as existing:
            is_ours = "recipe" in parquet.notes(existing.schema_arrow)
        if not is_ours:  # It may be the very images, or another model's embeddings.
            raise UserError(f"{table} exists, and is not an earlier output. Choose another name.")
