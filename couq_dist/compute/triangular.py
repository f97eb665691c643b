"""Upper triangular matrices by blocks. The array API would work through all their zeros."""

import math

from array_api_compat import array_namespace

from couq_dist.compute.backend import Array

_BANDS = 4  # of columns, which leave 5/8 of a full product
_SMALLEST_SPLIT = 96


def times_upper(rows: Array, upper: Array) -> Array:
    """`rows @ upper`"""
    width = upper.shape[0]
    step = max(math.ceil(width / _BANDS), _SMALLEST_SPLIT)
    spans = [(start, min(start + step, width)) for start in range(0, width, step)]
    bands = [rows[:, :end] @ upper[:end, start:end] for start, end in spans]
    return array_namespace(rows).concat(bands, axis=1)


def invert_upper(upper: Array) -> Array:
    xp, half = array_namespace(upper), upper.shape[0] // 2
    if upper.shape[0] < _SMALLEST_SPLIT:
        return xp.linalg.inv(upper)
    first, last = invert_upper(upper[:half, :half]), invert_upper(upper[half:, half:])
    corner = -first @ upper[:half, half:] @ last
    return xp.concat(
        [xp.concat([first, corner], axis=1), xp.concat([xp.zeros_like(corner.T), last], axis=1)]
    )
