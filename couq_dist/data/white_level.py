"""One scale for a data set's images of more than 8 bits, whose sensor may fill only some of 16."""

import itertools
import json
import logging
import statistics
from collections.abc import Sequence
from functools import partial

from couq_dist.data import decoding
from couq_dist.data.digests import DigestMemo
from couq_dist.data.images import ImageReader, ImageSet
from couq_dist.errors import UserError
from couq_dist.io import files
from couq_dist.io.location import Location

logger = logging.getLogger(__name__)

LEVELS = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
_DEEP_SUFFIXES = {".png", ".tif", ".tiff", ".jp2", ".pgm", ".ppm", ".pnm"}
_PROBED, _MEASURED = 16, 256  # images, to find any of more than 8 bits, and then their range
_BLACK = 16  # An image looks black if it stays this many times below white.


def measure_white_level(images: ImageSet, memo: DigestMemo) -> int | None:
    """The lowest usual depth that holds a sample of the images, or None if those have 8 bits."""
    in_shards = {file: row >= 0 for file, row in images.addresses}
    shards = [file for file, is_shard in in_shards.items() if is_shard]
    loose = [file for file in in_shards if files.suffix(file) in _DEEP_SUFFIXES]

    def peaks(count: int) -> list[tuple[int, str]]:
        names = _spread(shards, count // _PROBED) or _spread(loose, count)
        compute = partial(_peaks, images.reader if shards else None)
        kind = f"peaks of {images.reader.column}"
        found = memo.of_each(images.reader.root, names, compute, kind) if names else []
        read = ((name, f) for name, f in zip(names, found, strict=True) if isinstance(f, bytes))
        return [(peak, name) for name, packed in read for peak in json.loads(packed)]

    if not (found := peaks(_PROBED)):
        return None
    found += peaks(_MEASURED)
    highest, name = max(found)
    level = next(level for level in LEVELS if highest <= level)
    usual = statistics.median_high(peak for peak, _ in found)
    origin = images.samples.origin
    if usual * _BLACK < level and level > LEVELS[0]:
        raise UserError(
            f"{origin}: {name!r} reaches {highest:,}, but most images stay below {usual + 1:,}, "
            "and would be black on its scale. Give the value that is white with --white-level "
            "(`white_level`), such as 4095 for 12 bits."
        )
    if level != decoding.FULL_RANGE:
        logger.warning(
            f"{origin}: its images fill {level.bit_length()} of their 16 bits, so {level:,} is "
            "taken for white. --white-level (`white_level`) sets another value."
        )
    return level


def _spread(names: Sequence[str], count: int) -> list[str]:
    return list(dict.fromkeys(names[len(names) * n // count] for n in range(count) if names))


def _peaks(shard_reader: ImageReader | None, file: Location) -> bytes:
    contents = shard_reader.contents(file) if shard_reader else iter([file.read_unchanging()])
    found = list(map(decoding.brightest, itertools.islice(contents, _PROBED)))
    if any(found):
        found += map(decoding.brightest, itertools.islice(contents, 0, None, _PROBED))
    return json.dumps([peak for peak in found if peak is not None]).encode()
