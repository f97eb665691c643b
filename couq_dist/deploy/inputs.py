"""From a user's source to a pool of features that suit the model."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from couq_dist.compute.backend import Device
from couq_dist.data.backbone import DEFAULT_BACKBONE, Backbone
from couq_dist.data.features import Features, FeatureSet
from couq_dist.data.loading import embed_missing, open_features
from couq_dist.data.source import Source
from couq_dist.deploy.model import Model
from couq_dist.deploy.pool import Pool
from couq_dist.deploy.space import FeatureSpace
from couq_dist.errors import UserError
from couq_dist.io.location import Place

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    """A source, with what it may need said about it. A bare path serves where it needs nothing."""

    source: Place | Source
    backbone: Backbone | str | None = None
    """Embeds images; by default the model's. For a table that names none, the one that made it."""
    images: Place | None = None
    """For a table of embeddings, the images that its ids name, to show to a person."""
    progress: Callable[[int, int], None] | None = None

    @classmethod
    def of(cls, given: "Place | Source | Input") -> "Input":
        return given if isinstance(given, Input) else cls(given)

    def read(
        self, device: Device, model_space: FeatureSpace | None = None
    ) -> tuple[Pool, Features, FeatureSpace]:
        """To fit a model, give no space. Whatever can be refused is, before any embedding."""
        source = Source.of(self.source)
        if model_space is not None:
            source = source.unlabelled()
        named = Backbone.model_validate(self.backbone).anchored(".") if self.backbone else None
        usual = model_space and model_space.backbone
        if named and usual and named.name == usual.name:
            named = usual.model_copy(update=named.model_dump(exclude_defaults=True))
        opened = open_features(source, named or usual or DEFAULT_BACKBONE, device=device)
        backbone = opened.recipe.backbone if opened.recipe else named
        space = FeatureSpace(
            backbone=backbone and backbone.model_copy(update={"precision": "auto"}),
            key=opened.recipe.space if opened.recipe else None,
        )
        if model_space is None:
            if not any(opened.samples.labels):
                opened.samples.encode()  # raises, and says how to give labels
        elif opened.holds_images and not (named or usual):
            raise UserError(
                f"{source.origin} holds images, and the model was fitted on embeddings that did "
                "not name their backbone. Name it with --backbone, or give embeddings."
            )
        else:
            model_space.admit(space, source.origin)
        pictures = opened if opened.holds_images else self._pictures(opened)

        embed_missing(opened, device, self.progress)
        features = opened.load()
        space.width = features.vectors.shape[1]
        if model_space is not None:
            model_space.admit(space, source.origin)
        image = pictures.image if pictures else None
        return Pool(source.origin, features.ids, features.vectors, image), features, space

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


Given = Place | Source | Input


def read_for(source: Given, model: Model) -> tuple[Pool, list[str]]:
    """The source in the model's feature space, and the ids of its unreadable images."""
    pool, features, space = Input.of(source).read(model.backend.device, model.space)
    if not (space.key and model.space.key):
        # Nothing vouches for these features, and another backbone's all look novel.
        sample = pool.vectors[:: len(pool.ids) // 500 + 1]
        if model.is_novel(sample).all():
            log.warning("All of %s looks novel. Is it from the model's backbone?", pool.name)
    return pool, list(features.unreadable)
