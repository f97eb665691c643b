"""What the embedders for a CPU and for a GPU share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from couq_dist.data.backbone import Recipe
from couq_dist.data.embedding.pixels import Cropper, Decoded
from couq_dist.data.embedding_cache import Embedded
from couq_dist.data.images import Encoded
from couq_dist.errors import UserError


class Embedder(ABC):
    """Runs full batches only, so that no embedding depends on which images came with it."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        exact = recipe.backbone.precision == "float32"
        self._cropper = Cropper(recipe.transform, exact, recipe.backbone.white_level)

    @abstractmethod
    def _run(self, images: Sequence[Encoded]) -> tuple[list[Decoded], Tensor]:
        """Each image's outcome, and a row for each that may be followed by rows of padding."""

    @abstractmethod
    def close(self) -> None: ...

    def embed(self, images: Sequence[Encoded]) -> Embedded:
        outcomes, padded = self._run(images)
        rows = [row for row, outcome in enumerate(outcomes) if outcome.problem is None]
        vectors = padded.float().cpu().numpy()[rows]
        if not (finite := np.isfinite(vectors).all(axis=1)).all():
            backbone, name = self.recipe.backbone, images[rows[finite.argmin()]].name
            raise UserError(
                f"{backbone.title!r} gives NaN or infinity for {name} "
                f"in {backbone.precision}. Check its weights, or set its `precision` to float32."
            )
        unreadable = {digest: problem for digest, problem in outcomes if problem is not None}
        return Embedded([outcomes[row].digest for row in rows], vectors, unreadable)

    def _batch_size(self, at_224: int, most: int) -> int:
        """The power of two that holds about as many pixels as `at_224` images of 224×224."""
        height, width, _ = self._cropper.shape
        fitting = max(1, at_224 * 224**2 // (height * width))
        return min(1 << (fitting.bit_length() - 1), most)
