"""A model in memory, for a program that judges samples as they come."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from couq_dist.compute.backend import DeviceChoice
from couq_dist.data.backbone import Backbone
from couq_dist.deploy.inputs import Input
from couq_dist.deploy.predict import Judge
from couq_dist.deploy.predictions import as_rows
from couq_dist.deploy.recipe import recipe_for
from couq_dist.errors import UserError
from couq_dist.io.location import Place
from couq_dist.io.parquet import Vectors

if TYPE_CHECKING:
    from couq_dist.data.embedding.in_memory import MemoryEmbedder

Sample: TypeAlias = Image.Image | bytes | ArrayLike


class Predictor:
    """Loads a model and its backbone once, and may then be shared between threads.

    It neither reads nor writes the feature store, and keeps its version when the folder changes.

    Parameters
    ----------
    model : the model's folder, or its URI.
    version : by default, the current one.
    false_alarm_rate : the share of known classes' samples that `is_novel` flags. By default the
        model's own.
    backbone : by default the model's. Give it where the model's checkpoint has moved, or where
        the model was fitted on embeddings that did not name theirs.
    device : where to compute.

    Attributes
    ----------
    classes : the names of the classes.
    version : the version that was loaded.
    threshold : the novelty above which a sample `is_novel`.

    Examples
    --------
    >>> predictor = Predictor("model")  # doctest: +SKIP
    >>> [row] = predictor.predict(Image.open("tile.jpg"))  # doctest: +SKIP
    >>> row["label"], row["is_novel"]  # doctest: +SKIP
    ('Forest', False)
    """

    def __init__(
        self,
        model: Place,
        *,
        version: int | None = None,
        false_alarm_rate: float | None = None,
        backbone: Backbone | str | None = None,
        device: DeviceChoice = "auto",
    ) -> None:
        self._judge = Judge(model, version, false_alarm_rate, device)
        self._judging = threading.Lock()  # a learner need not be safe to share
        loaded = self._judge.model
        self.classes, self.version = loaded.classes, self._judge.version
        self.threshold = self._judge.threshold
        self._width = loaded.learner.width
        self._embedder: MemoryEmbedder | None = None
        # A first sample does the work that is put off, and shows that the backbone fits.
        first: Sample = loaded.reference.vectors[0]
        if backbone or loaded.space.backbone:
            from couq_dist.data.embedding import in_memory

            device = loaded.backend.device
            backbone = Input(model, backbone).backbone_for(loaded.space)
            recipe = recipe_for(loaded.space, backbone, device)
            self._embedder, first = in_memory.MemoryEmbedder(recipe, device), Image.new("L", (8, 8))
        self.predict([first])

    def predict(self, samples: Sample | Iterable[Sample]) -> list[dict[str, Any]]:
        """A row for each sample: label, novelty, is_novel, confidence, version and threshold.

        Parameters
        ----------
        samples : one sample, or a list or array of them. An image is a PIL image, a file's bytes,
            or an array (height, width, 3) in RGB order or (height, width); an embedding is an
            array (d,). A 2-D array by itself is an image if it is unsigned, and else embeddings.

        Raises
        ------
        UserError : for a sample that cannot be read, with its place and the reason.
        """
        if not (listed := _listed(samples)):
            return []
        vectors = self._vectors(listed)
        with self._judging:
            table = self._judge([""] * len(vectors), vectors)
        return as_rows(table.drop_columns("id"))

    def _vectors(self, samples: list[Any]) -> Vectors:
        vectors: Vectors
        if all(isinstance(sample, np.ndarray) and sample.ndim == 1 for sample in samples):
            self._check_width(sample.size for sample in samples)
            with np.errstate(over="ignore"):
                vectors = np.array(samples, np.float32)
        elif self._embedder:
            vectors = self._embedder.embed(samples)
            self._check_width(vectors.shape[1:])
        else:
            raise UserError(
                "The model was fitted on embeddings that did not name their backbone. "
                "Name it with Predictor(backbone=...), or give embeddings."
            )
        if not (finite := np.isfinite(vectors).all(axis=1)).all():
            raise UserError(f"The embedding of sample {finite.argmin()} holds NaN or infinity.")
        return vectors

    def _check_width(self, widths: Iterable[int]) -> None:
        if wrong := set(widths) - {self._width}:
            raise UserError(
                f"The model takes embeddings {self._width} wide, not {min(wrong)}. Check their "
                "backbone; or, if this is one grey image, put it in a list."
            )


def _listed(samples: Any) -> list[Any]:
    """Each sample as a PIL image, bytes or an array of numbers."""
    if hasattr(samples, "__array__"):
        samples = np.asarray(samples)
        is_batch = samples.ndim == 4 or (samples.ndim == 2 and samples.dtype.kind != "u")
        is_one = not is_batch and samples.dtype != object
    else:
        is_one = isinstance(samples, str | bytes | bytearray | memoryview)
    listed = [samples] if is_one or not isinstance(samples, Iterable) else list(samples)
    if listed and all(isinstance(value, float | int) for value in listed):
        listed = [listed]  # one embedding, as JSON gives it
    return [_sample(place, sample) for place, sample in enumerate(listed)]


def _sample(place: int, sample: Any) -> Any:
    if isinstance(sample, Image.Image):
        return sample
    if isinstance(sample, bytes | bytearray | memoryview):
        return bytes(sample)
    with suppress(ValueError):  # rows of unequal lengths
        if (values := np.asarray(sample)).ndim and values.dtype.kind in "biuf":
            return values
    raise UserError(
        f"Sample {place} is a {type(sample).__name__}. Give a PIL image, a file's bytes, or an "
        "array of numbers. For files and folders, call `couq_dist.predict`."
    )
