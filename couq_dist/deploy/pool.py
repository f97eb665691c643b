"""Samples as deployment needs them: their features, and their pictures for a person."""

import io
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from couq_dist.compute.linear import normalise
from couq_dist.compute.neighbours import nearest
from couq_dist.deploy.model import Example
from couq_dist.deploy.reference import content_keys
from couq_dist.io.parquet import Vectors

THUMBNAIL = 256
EXAMPLES = 6  # of each class, in a model and on the page


@dataclass(frozen=True)
class Pool:
    origin: str
    ids: list[str]
    vectors: Vectors
    image: Callable[[str, int], Image.Image | None] | None = None  # by id and wanted size
    groups: list[str | None] | None = None  # each sample's video or scene, where they are named
    path: Callable[[str], str | None] | None = None  # by id, of an image that is a file

    @property
    def name(self) -> str:
        return posixpath.basename(self.origin.rstrip("/"))

    @cached_property
    def directions(self) -> Vectors:
        return normalise(self.vectors)

    @cached_property
    def keys(self) -> NDArray[np.uint64]:
        return content_keys(self.vectors)

    def take(self, rows: Sequence[int]) -> "Pool":
        ids, groups = [self.ids[row] for row in rows], self.groups
        groups = groups and [groups[row] for row in rows]
        return replace(self, ids=ids, vectors=self.vectors[rows], groups=groups)

    def neighbours(self, row: int, count: int) -> list[int]:
        _, rows = nearest(self.directions[[row]], self.directions, min(count + 1, len(self.ids)))
        return [other for other in rows[0].tolist() if other != row][:count]

    def spread(
        self, rows: Sequence[int] | NDArray[np.int64], count: int, share: float
    ) -> list[int]:
        """Rows at even steps through this share of them, from the most typical on."""
        if not len(rows):
            return []
        directions = self.directions[rows]
        ranked = np.asarray(rows)[np.argsort(-directions @ directions.mean(axis=0), kind="stable")]
        reach = min(len(rows), max(count, round(share * len(rows))))
        return ranked[np.linspace(0, reach - 1, min(count, reach), dtype=int)].tolist()

    def examples(self, rows: Sequence[int]) -> list[Example]:
        """Of one class's rows, a few that are typical without being all alike."""
        return [Example(self.ids[row], self.jpeg(row)) for row in self.spread(rows, EXAMPLES, 0.7)]

    def jpeg(self, row: int, size: int = THUMBNAIL) -> bytes | None:
        """The picture as the backbone saw it, less its metadata, in a form that browsers show."""
        image = self.image(self.ids[row], size) if self.image else None
        if image is None:
            return None
        image.thumbnail((size, size))
        image.info.clear()
        content = io.BytesIO()
        is_enlarged = max(image.size) < size  # by the page, which would show JPEG's blocks
        image.save(content, "JPEG", quality=95 if is_enlarged else 85, subsampling=0)
        return content.getvalue()
