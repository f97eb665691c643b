"""From a source to its features, without Ray."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from couq_dist.compute.backend import Device, DeviceChoice, resolve_device
from couq_dist.data import decoding
from couq_dist.data.backbone import DEFAULT_BACKBONE, Backbone
from couq_dist.data.features import Features, FeatureSet, ImageFeatures, OnProgress, TableFeatures
from couq_dist.data.images import ImageSet
from couq_dist.data.source import Source
from couq_dist.data.sources.builtin import open_builtin
from couq_dist.data.sources.paths import open_path
from couq_dist.data.sources.tables import Table
from couq_dist.data.store import FeatureStore
from couq_dist.data.white_level import measure_white_level
from couq_dist.io import files
from couq_dist.io.location import Location, Place
from couq_dist.io.parquet import Vectors


def open_features(
    source: Source | Place,
    backbone: Backbone | str = DEFAULT_BACKBONE,
    *,
    store: Place | Location | None = None,
    device: Device = "cpu",
) -> FeatureSet:
    """List and key a data set, but embed nothing. `device` decides what `auto` precision means."""
    source, feature_store = Source.of(source), FeatureStore.at(store)
    return _keyed(_open(source, feature_store), source, backbone, feature_store, device)


def _open(source: Source, store: FeatureStore) -> ImageSet | Table:
    return open_builtin(source, store.root) if source.builtin else open_path(source)


def _keyed(
    data: ImageSet | Table,
    source: Source,
    backbone: Backbone | str,
    feature_store: FeatureStore,
    device: Device,
) -> FeatureSet:
    if isinstance(data, Table):
        return TableFeatures(data, source, feature_store)
    if not source.builtin:
        data = replace(data, samples=data.samples.named(source))
    images = data.take(data.samples.chosen_by(source))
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
    features: FeatureSet, device: Device = "cpu", progress: OnProgress | None = None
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
    progress: OnProgress | None = None,
) -> Features:
    """The embeddings of any source. Images are embedded once, and then read from the store.

    Parameters
    ----------
    source : a path, a URI, the name of a built-in data set, or a `Source`.
    backbone : what embeds images. It is not applied to a table of embeddings.
    store : the feature store; by default `$COUQ_CACHE`, or `~/.cache/couq`.
    device : where to embed.
    progress : called with the number of images done, and the number to do.

    Example
    -------
    >>> load_features("photos/").vectors.shape  # doctest: +SKIP
    (120, 384)
    """
    resolved = resolve_device(device)
    features = open_features(source, backbone, store=store, device=resolved)
    embed_missing(features, resolved, progress)
    return features.load()


class FeatureStream:
    """A source's ids and embeddings a block at a time. A table is then never all in memory.

    `features` is None for a table that is read straight through. `unreadable` has the images that
    were left out, once `blocks` has begun.
    """

    def __init__(self, data: FeatureSet | Table, origin: str, device: Device) -> None:
        self._data, self._device = data, device
        self.origin, self.recipe = origin, data.recipe
        self.features = data if isinstance(data, FeatureSet) else None
        self.holds_images = isinstance(data, ImageFeatures)
        self.unreadable: dict[str, str] = {}

    def blocks(self, progress: OnProgress | None = None) -> Iterator[tuple[list[str], Vectors]]:
        if isinstance(self._data, Table):
            yield from self._data.stream()
            return
        embed_missing(self._data, self._device, progress)
        samples, blocks, self.unreadable = self._data.blocks()
        ids = iter(samples.ids)
        for block in blocks:
            yield list(itertools.islice(ids, len(block))), block


def open_stream(
    source: Source | Place,
    backbone: Backbone | str = DEFAULT_BACKBONE,
    *,
    store: Place | Location | None = None,
    device: Device = "cpu",
) -> FeatureStream:
    """As `open_features`, for one pass. A whole table gets no key or check for repeated ids."""
    source, feature_store = Source.of(source), FeatureStore.at(store)
    data = _open(source, feature_store)
    if isinstance(data, Table) and not (source.classes or source.splits or source.max_per_class):
        return FeatureStream(data, data.origin, device)
    features = _keyed(data, source, backbone, feature_store, device)
    return FeatureStream(features, features.samples.origin, device)
