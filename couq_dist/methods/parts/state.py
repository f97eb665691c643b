"""State as named arrays, so that a checkpoint and a deployed model need no pickle."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from couq_dist.compute.backend import Backend, to_host


class Stateful:
    """Saves the attributes named in `kept`, its base classes' included.

    Each is a number, an array, another `Stateful` or None. Floating arrays come back on the
    back end's device, and other arrays on the host.
    """

    kept: ClassVar[tuple[str, ...]] = ()

    def declared(self, kind: str) -> list[str]:
        """The names in the attribute `kind` of this class and of its bases."""
        return [name for base in type(self).__mro__ for name in vars(base).get(kind, ())]

    def state(self, prefix: str = "") -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {}
        for name in self.declared("kept"):
            value = getattr(self, name, None)
            if isinstance(value, Stateful):
                arrays |= value.state(f"{prefix}{name}.")
            elif value is not None:
                arrays[prefix + name] = np.asarray(to_host(value), order="C")
        return arrays

    def load(self, arrays: Mapping[str, NDArray[Any]], backend: Backend, prefix: str = "") -> None:
        for name in self.declared("kept"):
            part, value = getattr(self, name, None), arrays.get(prefix + name)
            if isinstance(part, Stateful):
                part.load(arrays, backend, f"{prefix}{name}.")
            elif value is None:
                setattr(self, name, None)
            elif value.ndim == 0:
                setattr(self, name, value.item())
            else:
                setattr(self, name, backend.xp.asarray(value) if value.dtype.kind == "f" else value)
