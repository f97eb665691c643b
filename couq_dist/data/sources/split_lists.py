"""Each image's split, where its folder and several lists may all give one."""

from couq_dist.data.sources.label_hints import is_metadata
from couq_dist.data.sources.manifests import ManifestRow
from couq_dist.errors import UserError
from couq_dist.io import columns

HELD_OUT = ("test", "validation")


class SplitLists:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._split_by: dict[str, str] = {}

    def settle(
        self, own: ManifestRow, name: str, listed: str | None, is_column: bool
    ) -> str | None:
        """A column goes before a folder, and a folder before a file's name. Lists must agree."""
        other = self._split_by.get(own.file)
        if not listed or (other and is_metadata(other)):
            return own.split
        if other:  # An image in two held-out lists is tested on, and trainval holds val.
            both = {own.split, listed}
            has_val = "trainval" in columns.plain(name + other) and "test" not in both
            is_leak = "train" in both and len(both) > 1 and not has_val
            listed = next(split for split in (*HELD_OUT, "train") if split in both)
        else:
            is_leak = (own.split, listed) == ("train", "test") and not is_column
        if is_leak:
            raise UserError(
                f"{self._origin}: {name} and {other or 'its folder'} put {own.file!r} in different "
                "splits. Keep one list for each split, with no image in two."
            )
        if own.split and not other and not is_column:
            return own.split
        self._split_by[own.file] = name
        return listed
