"""State as named arrays, so that a checkpoint and a deployed model need no pickle."""

import pickle
from collections.abc import Iterator
from typing import Any, ClassVar


class Stateful:
    """Saves the attributes named in `kept`, its base classes' included.

    Each is a number, an array, None, or a part: another `Stateful`, which `__init__` makes.
    Any other attribute must stay as `__init__` left it, or be named in `unsaved`.
    """

    kept: ClassVar[tuple[str, ...]] = ()
    unsaved: ClassVar[tuple[str, ...]] = ()

    def declared(self, kind: str) -> list[str]:
        """The names in the attribute `kind` of this class and of its bases."""
        return [name for base in type(self).__mro__ for name in vars(base).get(kind, ())]

    def slots(self, prefix: str = "") -> Iterator[tuple[str, "Stateful", str]]:
        """Each kept value's dotted path, with the object and the attribute that hold it."""
        for name in self.declared("kept"):
            if isinstance(part := getattr(self, name, None), Stateful):
                yield from part.slots(f"{prefix}{name}.")
            else:
                yield prefix + name, self, name

    def lost(self, fresh: "Stateful", prefix: str = "") -> Iterator[str]:
        """The paths of what loading the kept values into `fresh` would not bring back."""
        for name, value in vars(self).items():
            built: Any = getattr(fresh, name, NotImplemented)
            if name not in self.declared("kept"):
                if name not in self.declared("unsaved") and not _is_same(value, built):
                    yield prefix + name
            elif isinstance(value, Stateful) and type(value) is type(built):
                yield from value.lost(built, f"{prefix}{name}.")
            elif isinstance(value, Stateful) or isinstance(built, Stateful):
                yield prefix + name


def _is_same(value: Any, built: Any) -> bool:
    try:
        return value is built or pickle.dumps(value) == pickle.dumps(built)
    except (AttributeError, TypeError, pickle.PicklingError):
        return False
