"""Encoded images to a model's input. Pixels stay 8-bit until they reach the model's device."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from timm.data.transforms_factory import create_transform
from torch import Tensor, nn
from torchvision.transforms import InterpolationMode, Resize
from torchvision.transforms.v2 import functional

from couq_dist.data.backbone import Transform
from couq_dist.data.decoding import UnreadableImage, decode, from_memory
from couq_dist.data.images import Encoded
from couq_dist.errors import UserError
from couq_dist.io.keys import digest

# A fourth, unused channel is how Pillow holds RGB and how torch resizes it, so nothing is repacked.
CHANNELS = 4
_PIXELS_TO_SPARE = 4  # along each side, for the resize to average

Picture = bytes | Image.Image | NDArray[Any]


class Decoded(NamedTuple):
    digest: bytes
    problem: str | None


class Cropper:
    """The weights' own resize and crop.

    Unless `exact`, by torch's vectorised port of Pillow's filters. That is several times as fast,
    and rounds about one value in 200 the other way. A large JPEG is then also decoded at a
    fraction of its size, which changes it about as much as saving it again at quality 95.
    """

    def __init__(self, transform: Transform, exact: bool, white_level: int | None = None) -> None:
        self._white_level = white_level
        self.shape = (*transform.input_size[1:], CHANNELS)
        self._by_timm = create_transform(**transform.model_dump(), use_prefetcher=True)
        first = self._by_timm.transforms[0]
        is_ported = isinstance(first, Resize) and first.interpolation in (
            InterpolationMode.BILINEAR,
            InterpolationMode.BICUBIC,
        )
        self._resize = first if is_ported and not exact else None
        resized_side = round(max(self.shape[:2]) / transform.crop_pct)
        self._least_side = None if exact else _PIXELS_TO_SPARE * resized_side

    def fill(self, crops: NDArray[np.uint8], images: Sequence[Encoded]) -> list[Decoded]:
        """Write each readable image into its row of `crops`, which is (n, *shape)."""
        outcomes = []
        for crop, (name, content) in zip(crops, images, strict=False):
            data = _read(content) if isinstance(content, str) else content
            problem = None
            try:
                self.write(crop, data, name)
            except UnreadableImage as error:
                problem = str(error)
            outcomes.append(Decoded(digest(data), problem))
        return outcomes

    def write(self, crop: NDArray[np.uint8], picture: Picture, name: str) -> None:
        if isinstance(picture, bytes):
            image = decode(picture, name, self._least_side, self._white_level)
        else:
            image = from_memory(picture, self._white_level)
        if self._resize is None:
            crop[..., :3] = self._by_timm(image).permute(1, 2, 0).numpy()
            return
        pixels = torch.frombuffer(bytearray(image.tobytes("raw", "RGBX")), dtype=torch.uint8)
        planes = pixels.view(1, image.height, image.width, CHANNELS).permute(0, 3, 1, 2)
        resized = functional.resize(planes, self._resize.size, self._resize.interpolation)
        crop[:] = functional.center_crop(resized, self.shape[:2])[0].permute(1, 2, 0).numpy()


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise UserError(
            f"A worker cannot read {path}: {error.strerror}. On a cluster, images must be on a "
            "volume that every node mounts at the same path, or behind a URI."
        ) from None


class Normalise(nn.Module):
    """Crops, (n, height, width, 4) in 0 to 255, to a model's input, (n, 3, height, width)."""

    def __init__(self, transform: Transform) -> None:
        super().__init__()
        mean, std = torch.tensor(transform.mean), torch.tensor(transform.std)
        self.scale = nn.Buffer(1 / (255 * std))
        self.shift = nn.Buffer(-mean / std)

    def forward(self, crops: Tensor) -> Tensor:
        return torch.addcmul(self.shift, crops[..., :3], self.scale).permute(0, 3, 1, 2)
