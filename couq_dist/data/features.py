"""A data set's embeddings: as a handle that is quick to open, and as arrays in memory."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from couq_dist.data.backbone import Recipe
from couq_dist.data.decoding import UnreadableImage, decode
from couq_dist.data.images import Address, ImageSet, report_unreadable
from couq_dist.data.samples import Samples
from couq_dist.data.sources.tables import Table
from couq_dist.data.store import Embedded, FeatureStore
from couq_dist.errors import UserError
from couq_dist.io import parquet
from couq_dist.io.keys import content_key, digest
from couq_dist.io.location import Location, Place
from couq_dist.io.parquet import Vectors

Progress = Callable[[int, int], None]
"""Called with the number of images done, and the number to do."""


@dataclass(frozen=True)
class Features:
    """One float32 row of `vectors` for each sample. `unreadable` lists the images left out."""

    samples: Samples
    vectors: Vectors
    key: str
    recipe: Recipe | None = None
    unreadable: dict[str, str] = field(default_factory=dict)

    @property
    def ids(self) -> list[str]:
        return self.samples.ids

    @property
    def labels(self) -> list[str | None]:
        return self.samples.labels

    @property
    def groups(self) -> list[str | None] | None:
        return self.samples.groups

    @property
    def is_test(self) -> NDArray[np.bool_] | None:
        return self.samples.is_test


class FeatureSet(ABC):
    """Knows its samples and its key before any embedding is computed or read."""

    holds_images = False

    def __init__(self, samples: Samples, recipe: Recipe | None, content: object) -> None:
        self.samples = samples
        self.recipe = recipe
        # Ids stay out: renaming a file changes no result.
        grouped = [samples.groups] if samples.groups else []
        rows = digest(json.dumps([samples.labels, samples.splits, *grouped]).encode())
        self.key = content_key(content, rows.hex())

    @abstractmethod
    def _read(self) -> tuple[Samples, Iterator[Vectors], dict[str, str]]:
        """The samples that have an embedding, those in blocks, and why the others have none."""

    @property
    def missing(self) -> int:
        """How many images are still to be embedded."""
        return 0

    def check(self) -> None:
        """Raise now what reading a user's table would raise later."""
        if not self.holds_images:
            for _ in self._read()[1]:
                pass

    def image(self, sample_id: str, at_least: int | None = None) -> Image.Image | None:
        """A sample's picture, if it has one. A large one may be reduced towards `at_least`."""
        return None

    def load(self) -> Features:
        samples, blocks, unreadable = self._read()
        vectors, start = np.empty((0, 0), dtype=np.float32), 0
        for block in blocks:
            if not start:
                vectors = np.empty((len(samples), block.shape[1]), dtype=np.float32)
            vectors[start : start + len(block)] = block
            start += len(block)
        return Features(samples, vectors, self.key, self.recipe, unreadable)

    def write(self, path: Place | Location) -> int:
        """Save a table that is a data set by itself, a block at a time. Returns its length."""
        samples, blocks, _ = self._read()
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

    def __init__(self, table: Table, rows: list[int], store: FeatureStore) -> None:
        self._table, self._rows = table, np.array(rows, dtype=np.intp)
        files_digest = store.memo.of_all(table.root, table.names)
        content = files_digest, table.column, digest(self._rows.tobytes()).hex()
        samples = table.samples if len(rows) == len(table.samples) else table.samples.take(rows)
        super().__init__(samples, table.recipe, content)

    def _read(self) -> tuple[Samples, Iterator[Vectors], dict[str, str]]:
        return self.samples, self._table.vectors(self._rows), {}


class ImageFeatures(FeatureSet):
    """Images, whose embeddings lie in a feature store or are yet to be put there."""

    holds_images = True
    recipe: Recipe

    def __init__(self, images: ImageSet, recipe: Recipe, store: FeatureStore) -> None:
        self.images = images
        self._cache = store.cache(recipe)
        self._digests = images.digests(store.memo)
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

    def pending(self) -> list[Address]:
        """One address for each distinct image that the store has not seen."""
        refused = self._cache.unreadable()
        first: dict[bytes, Address] = {}
        for found, address in zip(self._digests, self.images.addresses, strict=True):
            if isinstance(found, bytes) and found not in refused:
                first.setdefault(found, address)
        is_new = self._cache.find(list(first)).shard_of < 0
        return [address for address, new in zip(first.values(), is_new, strict=True) if new]

    def keep(self, results: Iterator[Embedded], total: int, progress: Progress | None) -> None:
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
        self._cache.keep(counted())
        if changed := self.pending():
            raise UserError(
                f"{self.samples.origin}: {changed[0].file!r} changed while it was being read, or "
                "differs between nodes. Run again once it is settled; the rest is kept."
            )

    def image(self, sample_id: str, at_least: int | None = None) -> Image.Image | None:
        try:
            [(name, content)] = self.images.reader.fetch([self._address_of[sample_id]])
            read = Path(content).read_bytes() if isinstance(content, str) else content
            return decode(read, name, at_least)
        except (KeyError, OSError, UnreadableImage):
            return None

    @cached_property
    def _address_of(self) -> dict[str, Address]:
        return dict(zip(self.samples.ids, self.images.addresses, strict=True))

    def _unreadable(self, refused: dict[bytes, str]) -> dict[str, str]:
        reasons = (f if isinstance(f, str) else refused.get(f) for f in self._digests)
        ids = self.images.samples.ids
        return {name: reason for name, reason in zip(ids, reasons, strict=True) if reason}

    def _read(self) -> tuple[Samples, Iterator[Vectors], dict[str, str]]:
        unreadable = self._unreadable(self._cache.unreadable())
        report_unreadable(self.samples, unreadable)
        readable = {
            row: found
            for row, found in enumerate(self._digests)
            if isinstance(found, bytes) and self.samples.ids[row] not in unreadable
        }
        stored = self._cache.find(list(readable.values()))
        if absent := int((stored.shard_of < 0).sum()):
            raise RuntimeError(f"{self.samples.origin}: {absent:,} images are not embedded yet.")
        return self.samples.take(list(readable)), stored.vectors(), unreadable
