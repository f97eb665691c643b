"""Where arrays live. Features stay on the device; labels and row numbers stay on the host."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from array_api_compat import array_namespace, is_cupy_array
from numpy.typing import NDArray

from couq_dist.errors import UserError

Array: TypeAlias = Any  # NumPy's or CuPy's; the standard has no static type
Ints: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.floating[Any]]
Device: TypeAlias = Literal["cpu", "cuda"]
DeviceChoice: TypeAlias = Literal["auto", "cpu", "cuda"]

# Elements in a block's temporaries: few enough for a CPU's cache, many enough to fill a GPU.
_CPU_BLOCK = 1 << 20
_GPU_BLOCK = 1 << 27
_FEWEST_BLOCK_ROWS = 256  # a thinner matrix product is bound by memory


@dataclass(frozen=True)
class Backend:
    device: Device = "cpu"

    @property
    def xp(self) -> Any:
        if self.device == "cpu":
            return np
        import cupy

        return cupy

    def put(self, values: Array) -> Array:
        """`values` as float32 on this device, without a copy if they already are."""
        return self.xp.asarray(values, dtype=np.float32)


def resolve_device(device: DeviceChoice) -> Device:
    """The device to use on this machine."""
    if device == "cpu":
        return device
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        if device == "auto":
            return "cpu"
        raise UserError(
            f"device: cuda needs an NVIDIA GPU and the `gpu` extra ({error}). "
            "Install the extra on a machine with a GPU, or set device: cpu."
        ) from error
    return "cuda"


def to_host(values: Array) -> NDArray[Any]:
    return values.get() if is_cupy_array(values) else np.asarray(values)


def like(reference: Array, values: Array) -> Array:
    """Host `values` beside `reference`, in its floating type."""
    return array_namespace(reference).asarray(values, dtype=reference.dtype)


def take(values: Array, rows: Array) -> Array:
    xp = array_namespace(values)
    return xp.take(values, xp.asarray(rows), axis=0)


def blocks(values: Array, width: int) -> Iterator[Array]:
    """Runs of rows, sized so that a temporary of `width` columns stays small."""
    step = max((_GPU_BLOCK if is_cupy_array(values) else _CPU_BLOCK) // width, _FEWEST_BLOCK_ROWS)
    count = values.shape[0]
    for start in range(0, max(count, 1), step):
        yield values[start : min(start + step, count), ...]


def blockwise(function: Callable[[Array], Array], values: Array, width: int) -> Array:
    """`function(values)` for a function of each row alone, a block at a time."""
    return array_namespace(values).concat([function(block) for block in blocks(values, width)])
