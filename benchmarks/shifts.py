"""EuroSAT images as another camera would see them, embedded by the default backbone and cached."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from couq_dist.data.backbone import DEFAULT_BACKBONE

PER_CLASS = 60


def _warm_cast(image: Image.Image) -> Image.Image:
    return Image.fromarray((np.asarray(image) * (1.25, 1.0, 0.75)).clip(0, 255).astype(np.uint8))


def _haze(image: Image.Image) -> Image.Image:
    return Image.blend(image, Image.new("RGB", image.size, (220, 220, 220)), 0.4)


def _blur(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(1.0))


SHIFTS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "cast": _warm_cast,
    "haze": _haze,
    "blur": _blur,
}


class Shifted(NamedTuple):
    embedding: np.ndarray
    label: np.ndarray
    id: np.ndarray
    """As in the table of unshifted embeddings, so that these images can be left out of a fit."""


def shifted(images: Path, shift: str) -> Shifted:
    """The first images of each class in the folder `images`, under one of `SHIFTS`."""
    cache = Path(os.environ.get("COUQ_CACHE", tempfile.gettempdir())) / f"eurosat-{shift}.npz"
    if not cache.exists():
        files = [
            file
            for folder in sorted(images.iterdir())
            for file in sorted(folder.glob("*.jpg"))[:PER_CLASS]
        ]
        embedding = _embed([SHIFTS[shift](Image.open(file).convert("RGB")) for file in files])
        label = [file.parent.name for file in files]
        ids = [file.relative_to(images).as_posix() for file in files]
        cache.parent.mkdir(parents=True, exist_ok=True)
        np.savez(cache, embedding=embedding, label=label, id=ids)
    with np.load(cache) as saved:
        return Shifted(**saved)


def _embed(images: list[Image.Image]) -> np.ndarray:
    import timm
    import torch

    model = timm.create_model(DEFAULT_BACKBONE.name, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.inference_mode():
        batches = (images[at : at + 8] for at in range(0, len(images), 8))
        rows = [model(torch.stack([transform(image) for image in batch])) for batch in batches]
    return torch.cat(rows).numpy()
