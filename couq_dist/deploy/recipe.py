"""The backbone that a model was fitted with, found without the feature store."""

from tempfile import TemporaryDirectory

from couq_dist.compute.backend import Device
from couq_dist.data.backbone import Backbone, Recipe
from couq_dist.data.store import FeatureStore
from couq_dist.deploy.space import FeatureSpace


def recipe_for(space: FeatureSpace, backbone: Backbone, device: Device) -> Recipe:
    """Refused unless its weights and preprocessing are still those of the space."""
    with TemporaryDirectory(prefix="couq-") as empty:
        recipe = FeatureStore.at(empty).recipe(backbone.on(device))
    found = FeatureSpace(backbone=backbone, key=recipe.space)
    space.admit(found, backbone.weights or "the backbone")
    return recipe
