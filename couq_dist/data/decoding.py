"""An image file's bytes as the upright RGB picture that a person sees, or the reason why not."""

import io
import math
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin, UnidentifiedImageError

from couq_dist.errors import UserError
from couq_dist.io.files import suffix
from couq_dist.io.kinds import other_kind

MAX_PIXELS = 160_000_000  # above a 150-megapixel camera, and below Pillow's own refusal
MAX_ASPECT = 200  # a transform scales the short side up, so a thin strip would grow without bound
BACKGROUND = "white"
FULL_RANGE = 2**16 - 1

HEIC_SUFFIXES = frozenset({".heic", ".heif"})
SUFFIXES = HEIC_SUFFIXES | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".jp2", ".png", ".webp", ".avif", ".gif"),
    *(".tif", ".tiff", ".bmp", ".ppm", ".pgm", ".pbm", ".pnm"),
}
_FORMATS = {"JPEG", "JPEG2000", "PNG", "WEBP", "AVIF", "GIF", "TIFF", "BMP", "PPM", "HEIF"}
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftyphevx")
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels; scale it down or cut it up"

# The limit above stands in for this warning, which Pillow gives from 89 megapixels.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(ValueError):
    """These bytes give no trustworthy picture. The message says why, without the file's name."""


def is_image(name: str) -> bool:
    return suffix(name) in SUFFIXES


def images_among(names: Iterable[str]) -> list[str]:
    return list(filter(is_image, names))


def require_heic_support(name: str) -> None:
    if not find_spec("pillow_heif"):
        raise UserError(
            f"{name} is in HEIC format. To read it, run `pip install pillow-heif`, "
            "or convert the HEIC files to JPEG."
        )


@cache
def _formats() -> list[str]:
    if find_spec("pillow_heif"):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in Image.ID if name in _FORMATS]


def decode(
    content: bytes,
    name: str = "An image",
    at_least: int | None = None,
    white_level: int | None = None,
) -> Image.Image:
    """The first frame. With `at_least`, a large JPEG may come back reduced towards that side.

    `white_level` is the value that is white in an image of more than 8 bits. Without it, the whole
    range of 16 bits is taken, and an image that this would leave black is refused.
    """
    with _opened(content, name) as image:
        if at_least:
            whole = math.gcd(8, *image.size)  # a partial last pixel would shift the picture
            image.draft("RGB", (max(at_least, image.width // whole), at_least))
        if _is_deep(image):
            return _as_rgb(_narrowed(image, content, white_level))
        upright = _upright(image)
        return _as_rgb(_scaled(_within(upright, 1), 1) if image.mode == "F" else upright)


def from_memory(image: Image.Image | NDArray[Any], white_level: int | None = None) -> Image.Image:
    """As `decode`, for an image or an array of (height, width) or (height, width, channels)."""
    if isinstance(image, Image.Image):
        _check_size(*image.size)
        try:
            image = _turned(image)
        except OSError as error:
            raise UnreadableImage(f"it is damaged: {error}") from None
        if image.mode != "F" and not image.mode.startswith("I"):
            return _as_rgb(image)
    values = np.asarray(image)
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.ndim < 2 or values.shape[2:] not in ((), (3,), (4,)) or not values.size:
        raise UnreadableImage(f"its shape is {values.shape}, not (height, width, 3)")
    _check_size(values.shape[1], values.shape[0])
    if values.dtype == np.uint8:
        return _as_rgb(Image.fromarray(values))
    if values.dtype.kind in "fb":
        return _as_rgb(_scaled(_within(values, 1), 1))
    if values.dtype.kind not in "iu":
        raise UnreadableImage(f"it holds {values.dtype}, not numbers")
    narrow = _scaled(_within(values, FULL_RANGE), white_level or FULL_RANGE)
    return _as_rgb(narrow if white_level else _unless_black(narrow))


def brightest(content: bytes) -> int | None:
    """The highest value in an image of more than 8 bits, less its hot pixels. None for others."""
    with suppress(UnreadableImage), _opened(content, "An image") as image:
        if _is_deep(image):
            values = _deep_values(image, content)
            return _peak(np.where(values == FULL_RANGE, 0, values))  # saturated, or no data
    return None


@contextmanager
def _opened(content: bytes, name: str) -> Iterator[ImageFile.ImageFile]:
    """An image whose header is sound. Damage that is found while it loads is explained too."""
    if content[4:12] in _HEIC_BRANDS:
        require_heic_support(name)
    try:
        if content.startswith(_TIFF_MARKS):
            _check_bands(content)
        image = Image.open(io.BytesIO(content), formats=_formats())
        _check_size(*image.size)
        if image.format == "TIFF":
            _check_pages(image)
        yield image
    except (UnreadableImage, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise UnreadableImage(_TOO_LARGE) from None
    except UnidentifiedImageError:
        if content.startswith(_TIFF_MARKS):
            raise UnreadableImage("it is a TIFF of a kind that Pillow cannot read") from None
        reason = other_kind(content) or "it is not an image in a known format"
        raise UnreadableImage(reason) from None
    except Exception as error:  # Pillow's decoders report damage with many types of error.
        raise UnreadableImage(f"it is damaged: {error}") from None


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImage(_TOO_LARGE)
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise UnreadableImage(f"at {width}×{height}, one side is over {MAX_ASPECT} times the other")


def _check_bands(content: bytes) -> None:
    """Pillow keeps some bands of a multi-band TIFF and drops the rest, so read the tags first."""
    stream = io.BytesIO(content)
    tags = TiffImagePlugin.ImageFileDirectory_v2(stream.read(16 if b"+" in content[2:4] else 8))
    stream.seek(tags.next)
    tags.load(stream)
    bands = tags.get(ExifTags.Base.SamplesPerPixel, 1)
    grey, cmyk = (0, 1), 5
    model = tags.get(ExifTags.Base.PhotometricInterpretation, 1)
    colours = 1 if model in grey else 4 if model == cmyk else 3
    # Writers mark any fourth band as alpha; beyond 8 bits it is far more often infrared.
    is_8_bit = max(tags.get(ExifTags.Base.BitsPerSample, (1,))) <= 8
    has_alpha = is_8_bit and tags.get(ExifTags.Base.ExtraSamples) in ((1,), (2,))
    if bands > colours + has_alpha:
        raise UnreadableImage(f"it is a TIFF of {bands} bands; export the three to use as RGB")


def _check_pages(image: Image.Image) -> None:
    """Pages of one size are bands or slices. Smaller ones are only previews of the first."""
    if (pages := getattr(image, "n_frames", 1)) > 1:
        size = image.size
        image.seek(1)
        if image.size == size:
            raise UnreadableImage(f"it is a TIFF of {pages} pages or bands; export one picture")
        image.seek(0)


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    if image.getexif():
        image.info.pop("exif", None)  # or Pillow rewrites it, and fails on a camera's odd tag
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _turned(image: Image.Image) -> Image.Image:
    """An upright copy. A TIFF's orientation is not among what `copy` keeps."""
    copy = image.copy()
    if turn := image.getexif().get(ExifTags.Base.Orientation):
        copy.getexif()[ExifTags.Base.Orientation] = turn
    return _upright(copy)


def _is_deep(image: ImageFile.ImageFile) -> bool:
    # Pillow narrows 16-bit colour as it loads, and only the raw mode shows that it will.
    is_narrowed = image.format != "BMP" and any(";16" in str(tile.args) for tile in image.tile)
    return image.mode.startswith("I") or is_narrowed


def _narrowed(image: Image.Image, content: bytes, white_level: int | None) -> Image.Image:
    """One scale for all images: stretching each to its own range would erase their brightness."""
    if white_level not in (None, FULL_RANGE) or image.mode.startswith("I"):
        narrow = _scaled(_deep_values(image, content), white_level or FULL_RANGE)
        if image.mode == "RGBA":
            narrow.putalpha(image.getchannel("A"))
    else:
        narrow = _upright(image)
    return narrow if white_level else _unless_black(narrow)


def _unless_black(narrow: Image.Image) -> Image.Image:
    if _peak(np.asarray(narrow.convert("RGB"))) <= 16:
        raise UnreadableImage(
            "it fills only 12 of its 16 bits, so it would be black; set `white_level`"
        )
    return narrow


def _deep_values(image: Image.Image, content: bytes) -> NDArray[Any]:
    if image.mode.startswith("I"):
        return _within(_upright(image), FULL_RANGE)
    # Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
    other = Image.open(io.BytesIO(content), formats=_formats())
    if other.mode not in ("RGB", "RGBA") or "LA;" in str(other.tile):
        return np.asarray(_upright(image).convert("RGB"), np.uint16) << 8
    other.tile = [tile._replace(args=_other_byte_order(tile.args)) for tile in other.tile]
    high, low = (np.asarray(_upright(half), np.uint16)[..., :3] for half in (image, other))
    return high << 8 | low


def _other_byte_order(args: Any) -> Any:
    if not isinstance(args, str):
        return _other_byte_order(args[0]), *args[1:]
    is_big_endian = args.endswith("B") or (args.endswith("N") and sys.byteorder == "big")
    return args[:-1] + ("L" if is_big_endian else "B")


def _within(image: Image.Image | NDArray[Any], most: int) -> NDArray[Any]:
    values = np.asarray(image)
    if not 0 <= values.min() <= values.max() <= most:
        raise UnreadableImage(
            f"its values run from {values.min():g} to {values.max():g}, "
            f"outside 0 to {most}; scale it to 8 bits"
        )
    return values


def _scaled(values: NDArray[Any], white: int) -> Image.Image:
    return Image.fromarray(np.rint(values * np.float32(255 / white)).clip(max=255).astype(np.uint8))


def _peak(values: NDArray[Any]) -> int:
    """The highest value but for a thousandth of the pixels, which a sensor's faults may hold."""
    pixels = (values.max(axis=2) if values.ndim == 3 else values).ravel()
    rank = len(pixels) - 1 - min(len(pixels) // 1000 + 3, len(pixels) // 4)
    return int(np.partition(pixels, rank)[rank])


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, BACKGROUND)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
