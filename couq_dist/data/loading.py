"""From a source to its features, without Ray."""

from dataclasses import replace

from couq_dist.compute.backend import Device, DeviceChoice, resolve_device
from couq_dist.data import decoding
from couq_dist.data.backbone import DEFAULT_BACKBONE, Backbone
from couq_dist.data.features import Features, FeatureSet, ImageFeatures, Progress, TableFeatures
from couq_dist.data.images import ImageSet
from couq_dist.data.source import Source
from couq_dist.data.sources import archives, folders, manifests, shards
from couq_dist.data.sources.builtin import open_builtin
from couq_dist.data.sources.tables import Table
from couq_dist.data.store import FeatureStore
from couq_dist.data.white_level import measure_white_level
from couq_dist.errors import UserError
from couq_dist.io import files
from couq_dist.io.location import Location, Place


def open_features(
    source: Source | Place,
    backbone: Backbone | str = DEFAULT_BACKBONE,
    *,
    store: Place | Location | None = None,
    device: Device = "cpu",
) -> FeatureSet:
    """List and key a data set, but embed nothing. `device` decides what `auto` precision means."""
    source, feature_store = Source.of(source), FeatureStore.at(store)
    data = open_builtin(source, feature_store.root) if source.builtin else _open_path(source)
    if not source.builtin:
        data = replace(data, samples=data.samples.named(source))
    rows = data.samples.chosen_by(source)
    if isinstance(data, Table):
        return TableFeatures(data, rows, feature_store)
    images = data.take(rows)
    for file, _ in images.addresses:
        if files.suffix(file) in decoding.HEIC_SUFFIXES:
            decoding.require_heic_support(str(images.reader.root.locate(file)))
            break
    backbone = Backbone.model_validate(backbone).on(device)
    if backbone.white_level is None and not source.builtin:
        level = measure_white_level(images, feature_store.memo)
        backbone = backbone.model_copy(update={"white_level": level})
    return ImageFeatures(images, feature_store.recipe(backbone), feature_store, device)


def embed_missing(
    features: FeatureSet, device: Device = "cpu", progress: Progress | None = None
) -> None:
    """Embed what the store lacks, in this process."""
    if isinstance(features, ImageFeatures):
        features.embed(device, progress)


def load_features(
    source: Source | Place,
    backbone: Backbone | str = DEFAULT_BACKBONE,
    *,
    store: Place | Location | None = None,
    device: DeviceChoice = "auto",
    progress: Progress | None = None,
) -> Features:
    """The embeddings of any source. Images are embedded once, and then read from the store."""
    resolved = resolve_device(device)
    features = open_features(source, backbone, store=store, device=resolved)
    embed_missing(features, resolved, progress)
    return features.load()


def _open_path(source: Source) -> ImageSet | Table:
    place = Location.of(str(source.path))
    if not place.exists():
        raise UserError(f"There is no file or folder at {place}. Check `path`.")
    if place.is_folder():
        names = files.walk(place)
        has_images = any(files.suffix(name) in decoding.SUFFIXES for name in names)
        if found := shards.shards_among(names, has_images):
            return shards.open_shards(place, found, source, str(place))
        return folders.open_folder(place, names, source)
    suffix = files.suffix(place.name)
    if suffix in shards.SUFFIXES:
        return shards.open_shards(place.parent, [place.name], source, str(place))
    if suffix in archives.SUFFIXES:
        return archives.open_archive(place, source)
    if suffix in manifests.SUFFIXES:
        return manifests.open_manifest(place, source)
    if suffix in decoding.SUFFIXES:
        return folders.open_folder(place.parent, [place.name], source)
    raise UserError(
        f"{place} is not a kind of file that can be read. Give a folder of images, a .csv "
        "manifest, or a .parquet or .npz table; unpack an archive, and save a spreadsheet as CSV."
    )
