"""Embedding a few images at once on the caller's thread, with no padding and no store."""

from collections.abc import Sequence

import numpy as np
import torch

from couq_dist.data.backbone import Recipe
from couq_dist.data.decoding import UnreadableImage
from couq_dist.data.embedding.cpu_layers import tune_for_cpu
from couq_dist.data.embedding.network import build_network
from couq_dist.data.embedding.pixels import Cropper, Picture
from couq_dist.errors import UserError
from couq_dist.io.parquet import Vectors


class MemoryEmbedder:
    """A call changes nothing in it, so threads may share it."""

    def __init__(self, recipe: Recipe, device: str) -> None:
        backbone = recipe.backbone
        exact = backbone.precision == "float32"
        self._cropper = Cropper(recipe.transform, exact, backbone.white_level)
        self._network, self._device = build_network(recipe, device), device
        self._batch = 64 if device == "cuda" else 4
        if device == "cpu":
            tune_for_cpu(self._network, backbone)

    def embed(self, pictures: Sequence[Picture]) -> Vectors:
        places = range(len(pictures))
        starts = places[:: self._batch]
        return np.concatenate([self._run(pictures, places[at : at + self._batch]) for at in starts])

    @torch.inference_mode()
    def _run(self, pictures: Sequence[Picture], places: range) -> Vectors:
        crops = np.zeros((len(places), *self._cropper.shape), np.uint8)
        for crop, place in zip(crops, places, strict=True):
            try:
                self._cropper.write(crop, pictures[place], f"Sample {place}")
            except UnreadableImage as error:
                raise UserError(f"Sample {place} cannot be read: {error}.") from None
        return self._network(torch.from_numpy(crops).to(self._device)).float().cpu().numpy()
