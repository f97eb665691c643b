"""A data set's embeddings: as a handle that is quick to open, and as arrays in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from couq_dist.compute.backend import Device
from couq_dist.data.backbone import Recipe
from couq_dist.data.decoding import UnreadableImage, decode
from couq_dist.data.embedding_cache import Embedded, ShardRows
from couq_dist.data.images import WHOLE_FILE, Address, ImageSet, report_unreadable
from couq_dist.data.samples import Samples
from couq_dist.data.source import Source
from couq_dist.data.sources.tables import Table
from couq_dist.data.store import FeatureStore
from couq_dist.errors import UserError
from couq_dist.io import parquet
from couq_dist.io.keys import content_key, digest, lists_digest
from couq_dist.io.location import Location, Place, StorageError
from couq_dist.io.parquet import Vectors

OnProgress = Callable[[int, int], None]
"""Called with the number of images done, and the number to do."""


@dataclass(frozen=True)
class Features:
    """One float32 row of `vectors` for each sample. `unreadable` lists the images left out.

    Examples
    --------
    >>> features = load_features("photos")  # doctest: +SKIP
    >>> features.vectors.shape, features.labels[0]  # doctest: +SKIP
    ((27000, 384), 'AnnualCrop')
    """

    samples: Samples
    vectors: Vectors
    key: str
    recipe: Recipe | None = None
    unreadable: dict[str, str] = field(default_factory=dict)

    @cached_property
    def ids(self) -> list[str]:
        return list(self.samples.ids)

    @property
    def labels(self) -> list[str | None]:
        return self.samples.labels

    @property
    def groups(self) -> list[str | None] | None:
        return self.samples.groups

    @property
    def is_test(self) -> NDArray[np.bool_] | None:
        return self.samples.is_test


def group_codes(samples: Samples) -> NDArray[np.int64] | None:
    """Each row's group by its first row, so whatever its name. A row without one is its own."""
    if not samples.groups or not any(samples.groups):
        return None
    first: dict[str, int] = {}
    codes = (
        first.setdefault(name, row) if name else row for row, name in enumerate(samples.groups)
    )
    return np.fromiter(codes, np.int64, len(samples))


class FeatureSet(ABC):
    """Knows its samples and its key before any embedding is computed or read."""

    holds_images = False

    def __init__(self, samples: Samples, recipe: Recipe | None, content: object) -> None:
        self.samples = samples
        self.recipe = recipe
        # Ids stay out: renaming a file changes no result.
        grouped = [samples.groups] if samples.groups else []
        self.key = content_key(
            content, lists_digest(samples.labels, samples.splits, *grouped).hex()
        )

    @abstractmethod
    def blocks(self) -> tuple[Samples, Iterator[Vectors], dict[str, str]]:
        """The samples that have an embedding, those in blocks, and why the others have none.

        A block is read only when it is asked for, and has a bounded size.
        """

    @abstractmethod
    def rows(self, rows: Sequence[int] | NDArray[np.intp]) -> Vectors:
        """The embeddings of these rows, in any order, of the samples that `blocks` gives."""

    @property
    def missing(self) -> int:
        """How many images are still to be embedded."""
        return 0

    def check(self) -> None:
        """Raise now what reading a user's table would raise later."""
        if not self.holds_images:
            for _ in self.blocks()[1]:
                pass

    def image(self, sample_id: str, at_least: int | None = None) -> Image.Image | None:
        """A sample's picture, if it has one. A large one may be reduced towards `at_least`."""
        return None

    def path(self, sample_id: str) -> str | None:
        """The absolute path or URI of a sample's image, if that is a file of its own."""
        return None

    def load(self) -> Features:
        samples, _, unreadable = self.blocks()
        vectors = self.rows(np.arange(len(samples)))
        return Features(samples, vectors, self.key, self.recipe, unreadable)

    def write(self, path: Place | Location) -> int:
        """Save a table that is a data set by itself, a block at a time. Returns its length."""
        samples, blocks, _ = self.blocks()
        texts: dict[str, Sequence[str | None]] = {"id": samples.ids, "label": samples.labels}
        if any(samples.splits):
            texts["split"] = samples.splits
        if samples.groups:
            texts["group"] = samples.groups

        def table(start: int, block: Vectors) -> pa.Table:
            rows = slice(start, start + len(block))
            cells = {name: pa.array(v[rows], pa.string()) for name, v in texts.items()}
            return pa.table({**cells, "embedding": parquet.vector_column(block)})

        first = table(0, next(blocks))
        recipe = self.recipe and self.recipe.model_dump(mode="json")
        classes = sorted(filter(None, set(samples.labels)))
        schema = parquet.versioned(first.schema, recipe=recipe, classes=classes)
        with parquet.writer(Location.of(path), schema) as sink:
            sink.write_table(first)
            written = len(first)
            for block in blocks:
                sink.write_table(table(written, block))
                written += len(block)
        return written


class TableFeatures(FeatureSet):
    """Some rows of a table of embeddings."""

    def __init__(self, table: Table, source: Source, store: FeatureStore) -> None:
        samples = table.described().named(source)
        rows = samples.chosen_by(source)
        self._table, self._count = table, len(samples)
        self._chosen = None if len(rows) == len(samples) else np.array(rows)
        files_digest = store.memo.of_all(table.root, table.files)
        content = files_digest, table.column, digest(self._rows.data).hex()
        super().__init__(samples.take(rows), table.recipe, content)

    @property
    def _rows(self) -> NDArray[np.intp]:
        return np.arange(self._count) if self._chosen is None else self._chosen

    def blocks(self) -> tuple[Samples, Iterator[Vectors], dict[str, str]]:
        return self.samples, self._table.vectors(self._rows), {}

    def rows(self, rows: Sequence[int] | NDArray[np.intp]) -> Vectors:
        wanted = self._rows[np.asarray(rows, dtype=np.intp)]
        order = np.argsort(wanted, kind="stable")
        vectors, start = np.empty((0, 0), dtype=np.float32), 0
        for block in self._table.vectors(wanted[order]):
            if not start:
                vectors = np.empty((len(wanted), block.shape[1]), dtype=np.float32)
            vectors[order[start : start + len(block)]] = block
            start += len(block)
        return vectors


class ImageFeatures(FeatureSet):
    """Images, whose embeddings lie in a feature store or are yet to be put there."""

    holds_images = True
    recipe: Recipe

    def __init__(
        self, images: ImageSet, recipe: Recipe, store: FeatureStore, device: Device = "cpu"
    ) -> None:
        self.images, self.cache = images, store.cache(recipe)
        self._device, self._memo = device, store.memo
        self._deferred: dict[str, str] = {}
        self._digests = images.digests(store.memo, self._deferred)
        if all(isinstance(found, str) for found in self._digests):
            raise UserError(
                f"{images.samples.origin}: none of its images can be opened. The first is "
                f"{images.addresses[0].file!r}, taken from {images.reader.root}: "
                f"{self._digests[0]!s}. Check the paths, or set `image_column`."
            )
        pixels = b"".join(found if isinstance(found, bytes) else b"-" for found in self._digests)
        super().__init__(images.samples, recipe, (recipe.key, digest(pixels).hex()))

    @property
    def missing(self) -> int:
        return len(self.pending())

    @property
    def is_provisional(self) -> bool:
        """Whether some digests, and so the key, are stand-ins. See `deferred_hashing`."""
        return bool(self._deferred)

    def remember(self, digests: Mapping[Address, bytes]) -> None:
        """Keep the true digests of pending images, for when the source is next opened."""
        entries = {
            file: (self._deferred[file], found)
            for (file, _), found in digests.items()
            if file in self._deferred
        }
        self._memo.remember(self.images.reader.root, entries)

    def pending(self) -> list[Address]:
        """One address for each distinct image that the store has not seen."""
        self.cache.compact()
        refused = self.cache.unreadable()
        first: dict[bytes, Address] = {}
        for found, address in zip(self._digests, self.images.addresses, strict=True):
            if isinstance(found, bytes) and found not in refused:
                first.setdefault(found, address)
        is_new = self.cache.find(list(first)).shard_of < 0
        return [address for address, new in zip(first.values(), is_new, strict=True) if new]

    def embed(self, device: Device, progress: OnProgress | None = None) -> None:
        """Embed what the store lacks, in this process."""
        if not (pending := self.pending()):
            return
        from joblib import cpu_count  # which knows a container's limit

        from couq_dist.data.embedding.embedders import make_embedder

        def results() -> Iterator[Embedded]:
            cores, reader = cpu_count(), self.images.reader
            with closing(make_embedder(self.recipe, device, cores)) as embedder:
                for chunk in reader.chunks(pending, device, cores):
                    yield embedder.embed(reader.fetch(chunk))

        self.keep(results(), len(pending), progress)

    def keep(self, results: Iterator[Embedded], total: int, progress: OnProgress | None) -> None:
        """Store the results for `total` pending images as they come."""

        def counted() -> Iterator[Embedded]:
            done = 0
            for result in results:
                yield result
                done += len(result.digests) + len(result.unreadable)
                if progress:
                    progress(done, total)

        if progress:
            progress(0, total)
        self.cache.keep(counted(), or_hold=True)
        if changed := self.pending():
            raise UserError(
                f"{self.samples.origin}: {changed[0].file!r} changed while it was being read, or "
                "differs between nodes. Run again once it is settled; the rest is kept."
            )

    def image(self, sample_id: str, at_least: int | None = None) -> Image.Image | None:
        try:
            [(name, content)] = self.images.reader.fetch([self._address_of[sample_id]])
            read = Path(content).read_bytes() if isinstance(content, str) else content
            return decode(read, name, at_least, self.recipe.backbone.white_level)
        except (KeyError, OSError, UnreadableImage):
            return None

    def path(self, sample_id: str) -> str | None:
        file, row = self._address_of.get(sample_id, (None, WHOLE_FILE))
        return str(self.images.reader.root.locate(file)) if file and row == WHOLE_FILE else None

    @cached_property
    def _address_of(self) -> dict[str, Address]:
        return dict(zip(self.samples.ids, self.images.addresses, strict=True))

    def blocks(self) -> tuple[Samples, Iterator[Vectors], dict[str, str]]:
        samples, stored, unreadable = self._stored
        report_unreadable(self.samples, unreadable)
        return samples, stored.blocks(self._embed_again), unreadable

    def rows(self, rows: Sequence[int] | NDArray[np.intp]) -> Vectors:
        return self._stored[1].take(np.asarray(rows, dtype=np.intp)).gather(self._embed_again)

    def _embed_again(self) -> None:
        """Damage within a shard shows only when it is read."""
        self.embed(self._device)

    @cached_property
    def _stored(self) -> tuple[Samples, ShardRows, dict[str, str]]:
        refused = self.cache.unreadable()
        readable: dict[int, bytes] = {}
        unreadable: dict[str, str] = {}
        for row, found in enumerate(self._digests):
            if isinstance(found, bytes) and found not in refused:
                readable[row] = found
            else:
                unreadable[self.samples.ids[row]] = (
                    found if isinstance(found, str) else refused[found]
                )
        stored = self.cache.find(list(readable.values()))
        if absent := int((stored.shard_of < 0).sum()):
            raise StorageError(
                f"{self.samples.origin}: {absent:,} images are not embedded in "
                f"{self.cache.embeddings}. If it was pruned meanwhile, run this again."
            )
        return self.samples.take(list(readable)), stored, unreadable
