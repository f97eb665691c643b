"""From a source of images to one table of embeddings."""

from contextlib import ExitStack
from functools import partial

from couq_dist.compute.backend import DeviceChoice, resolve_device
from couq_dist.data.backbone import DEFAULT_BACKBONE, Backbone
from couq_dist.data.loading import embed_missing, open_features
from couq_dist.data.source import Source
from couq_dist.data.sources.shards import SUFFIXES
from couq_dist.engine.cluster.startup import is_embedded, ray_session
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
    """
    source, backbone = Source.of(source), Backbone.model_validate(backbone).anchored(".")
    table = Location.of(output)
    _check_output(table)
    with ExitStack() as session, ProgressBars() as display:
        if is_embedded(address):
            device = resolve_device(device)
        else:
            from couq_dist.engine.cluster import capacity

            session.enter_context(ray_session(address))
            if device == "auto":
                device = "cuda" if capacity.most("GPU") else "cpu"
        features = open_features(source, backbone, store=store, device=device)
        if not features.holds_images:
            raise UserError(
                f"{source.origin} holds embeddings already. Use it as it is, or set "
                "`image_column` to embed the images that it holds too."
            )
        if missing := features.missing:
            progress = partial(display.embedded, backbone.title)
            if is_embedded(address) and (missing <= FEW_IMAGES or _has_few_cores()):
                embed_missing(features, device, progress)
            else:
                session.enter_context(ray_session(address))
                from couq_dist.engine.embedding_actors import extract_missing

                extract_missing(features, device, progress)
    return features.write(table)


def _has_few_cores() -> bool:
    from joblib import cpu_count  # which knows a container's limit

    return cpu_count() <= FEW_CORES


def _check_output(table: Location) -> None:
    if files.suffix(table.name) not in SUFFIXES or table.is_folder():
        raise UserError(f"The output {table} must be a file whose name ends in .parquet.")
    if table.exists():
        with parquet.opened(table) as existing:
            is_ours = "recipe" in parquet.notes(existing.schema_arrow)
        if not is_ours:  # It may be the very images, or another model's embeddings.
            raise UserError(f"{table} exists, and is not an earlier output. Choose another name.")
