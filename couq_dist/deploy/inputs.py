"""From a user's source to features that suit the model."""

import logging
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from couq_dist.compute.backend import Device
from couq_dist.data.backbone import DEFAULT_BACKBONE, Backbone, Recipe
from couq_dist.data.features import Features, FeatureSet
from couq_dist.data.loading import embed_missing, open_features, open_stream
from couq_dist.data.source import Source
from couq_dist.deploy.model import Model
from couq_dist.deploy.pool import Pool
from couq_dist.deploy.space import FeatureSpace
from couq_dist.errors import UserError
from couq_dist.io.location import Place
from couq_dist.io.parquet import Vectors, vector_column

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

Data: TypeAlias = "Place | Source | pd.DataFrame | pa.Table | Vectors"
Given: TypeAlias = "Data | Input"

_FEWEST_PROBED, _PROBED = 10, 500


@dataclass(frozen=True)
class Input:
    """A source, with what it may need said about it. A bare path serves where it needs nothing.

    Parameters
    ----------
    source : a path, a URI or a `Source`; or a data frame or Arrow table, which is read as its
        Parquet file would be; or an array (n, d) of embeddings.
    backbone : embeds images; by default the model's. For a table that names none, the one that
        made it.
    images : for a table of embeddings, the folder of the images that its ids name.
    progress : called with the number of images embedded, and the number to embed.
    white_level, multi_block : set those of the backbone, whichever it is.
    device : where images are embedded; by default, where the model computes.

    Examples
    --------
    >>> couq_dist.fit(Input("labelled", backbone="resnet50.a1_in1k"), "model")  # doctest: +SKIP
    """

    source: Data
    backbone: Backbone | str | None = None
    images: Place | None = None
    progress: Callable[[int, int], None] | None = None
    white_level: int | None = None
    multi_block: bool = False
    device: Device | None = None

    @classmethod
    def of(cls, given: Given) -> "Input":
        return given if isinstance(given, Input) else cls(given)

    @cached_property
    def described(self) -> Source:
        if isinstance(self.source, str | os.PathLike | Source):
            return Source.of(self.source)
        # By way of a file, so that one reader's rules hold for every table.
        folder = tempfile.TemporaryDirectory(prefix="couq-")
        weakref.finalize(self, folder.cleanup)
        file = Path(folder.name, type(self.source).__name__)
        pq.write_table(_as_table(self.source), file.with_suffix(".parquet"))
        return Source.of(file.with_suffix(".parquet"))

    def backbone_for(self, model_space: FeatureSpace | None) -> Backbone:
        """The backbone that is to embed the source's images, if it has any."""
        usual = model_space.backbone if model_space else None
        backbone = self._named_backbone(usual) or usual or DEFAULT_BACKBONE
        options = {"white_level": self.white_level, "multi_block": self.multi_block}
        return backbone.model_copy(update={name: value for name, value in options.items() if value})

    def space(
        self, recipe: Recipe | None, holds_images: bool, model_space: FeatureSpace | None
    ) -> FeatureSpace:
        """The space of the source's features. It is refused unless it suits the model's."""
        usual = model_space.backbone if model_space else None
        named, origin = self._named_backbone(usual), self.described.origin
        if model_space and holds_images and not (named or usual):
            raise UserError(
                f"{origin} holds images, and the model was fitted on embeddings that did not "
                "name their backbone. Name it with --backbone, or give embeddings."
            )
        backbone = recipe.backbone if recipe else named
        space = FeatureSpace(
            backbone=backbone and backbone.model_copy(update={"precision": "auto"}),
            key=recipe.space if recipe else None,
        )
        if model_space:
            model_space.admit(space, origin)
        return space

    def open(
        self, source: Source, device: Device, model_space: FeatureSpace | None
    ) -> "OpenedInput":
        """List this input, as `source` describes it. To fit a model, give no space."""
        device = self.device or device
        features = open_features(source, self.backbone_for(model_space), device=device)
        space = self.space(features.recipe, features.holds_images, model_space)
        pictures = features if features.holds_images else self._pictures(features)
        return OpenedInput(self, features, pictures, space, model_space, device)

    def _named_backbone(self, usual: Backbone | None) -> Backbone | None:
        named = Backbone.model_validate(self.backbone).anchored(".") if self.backbone else None
        if named and usual and named.name == usual.name:
            return usual.model_copy(update=named.model_dump(exclude_defaults=True))
        return named

    def _pictures(self, table: FeatureSet) -> FeatureSet | None:
        if self.images is None:
            return None
        pictures = open_features(Source.of(self.images).unlabelled())
        if not pictures.holds_images or set(pictures.samples.ids).isdisjoint(table.samples.ids):
            raise UserError(
                f"{self.images} has no image for any id of {table.samples.origin}. An id such as "
                f"{table.samples.ids[0]!r} must be an image's path below that folder."
            )
        return pictures


@dataclass(frozen=True)
class OpenedInput:
    """Listed and checked, but not yet embedded: whatever can be refused is, before that wait."""

    given: Input
    features: FeatureSet
    pictures: FeatureSet | None
    space: FeatureSpace
    model_space: FeatureSpace | None
    device: Device

    def read(self) -> tuple[Pool, Features, FeatureSpace]:
        embed_missing(self.features, self.device, self.given.progress)
        features, origin = self.features.load(), self.given.described.origin
        space = self.space.model_copy(update={"width": features.vectors.shape[1]})
        if self.model_space:
            self.model_space.admit(space, origin)
        pool = Pool(origin, features.ids, features.vectors, groups=features.groups)
        if self.pictures:
            pool = replace(pool, image=self._image, path=self.pictures.path)
        return pool, features, space

    def _image(self, id: str, size: int) -> Image.Image | None:
        """Through this object, which keeps a data frame's file in being."""
        return self.pictures.image(id, size) if self.pictures else None


def read_for(source: Given, model: Model) -> tuple[Pool, list[str]]:
    """An unlabelled source in the model's feature space, and the ids of its unreadable images."""
    given = Input.of(source)
    opened = given.open(given.described.unlabelled(), model.backend.device, model.space)
    pool, features, space = opened.read()
    warn_if_foreign(pool.vectors, space, model, pool.name)
    return pool, list(features.unreadable)


def blocks_for(source: Given, model: Model) -> Iterator[tuple[list[str], Vectors | None]]:
    """As `read_for`, a few ids and vectors at a time. Unreadable images come last, with None."""
    given = Input.of(source)
    backbone, device = given.backbone_for(model.space), given.device or model.backend.device
    stream = open_stream(given.described.unlabelled(), backbone, device=device)
    space = given.space(stream.recipe, stream.holds_images, model.space)
    for ids, vectors in stream.blocks(given.progress):
        if space.width is None:
            space.width = vectors.shape[1]
            model.space.admit(space, stream.origin)
            warn_if_foreign(vectors, space, model, stream.origin)
        yield ids, vectors
    if stream.unreadable:
        yield list(stream.unreadable), None


def warn_if_foreign(vectors: Vectors, space: FeatureSpace, model: Model, name: str) -> None:
    """Where nothing vouches for the features: another backbone's all look novel."""
    if (space.key and model.space.key) or len(vectors) < _FEWEST_PROBED:
        return
    if model.is_novel(vectors[:: len(vectors) // _PROBED + 1]).all():
        log.warning("All of %s looks novel. Is it from the model's backbone?", name)


def _as_table(data: object) -> pa.Table:
    import pandas as pd

    try:
        if isinstance(data, pd.DataFrame):
            return pa.Table.from_pandas(data.rename(columns=str))
        if isinstance(data, np.ndarray) and data.ndim == 2 and data.size:
            return pa.table({"embedding": vector_column(data.astype(np.float32))})
        if isinstance(data, pa.Table):
            return data
    except (pa.ArrowException, ValueError) as error:
        raise UserError(f"The {type(data).__name__} is not a table of samples: {error}") from None
    raise UserError(
        f"A {type(data).__name__} cannot be read as samples. Give a path, a data frame, or an "
        "array (n, d) of embeddings. `Predictor` takes images in memory."
    )
