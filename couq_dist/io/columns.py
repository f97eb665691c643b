"""The names that users give their columns."""

from collections.abc import Sequence

from couq_dist.errors import UserError, suggest

ID = ("id", "ids", "image_id", "file_name", "path")
LABEL = ("label", "labels", "class", "class_name", "category", "target", "y")
IMAGE = ("file_name", "path", "file_path", "image_path", "file", "image", "img", "id")
EMBEDDING = ("embedding", "embeddings", "features", "feature", "vectors", "vector", "x")
SPLIT = ("split",)


def plain(name: str) -> str:
    """A header without its case, spaces and punctuation: `File Name` is `file_name`."""
    return "".join(filter(str.isalnum, name.casefold()))


def find_column(names: Sequence[str], spellings: Sequence[str]) -> str | None:
    """The column with the first of these spellings that any has."""
    for spelling in spellings:
        if spelling in names:
            return spelling
        for name in names:
            if plain(name) == plain(spelling):
                return name
    return None


def choose_column(
    names: Sequence[str], given: str | None, usual: Sequence[str], place: object
) -> str | None:
    """The column that the user named, which must exist, or else one with a usual name."""
    found = find_column(names, [given] if given else usual)
    if given and not found:
        raise UserError(f"{place} has no column {given!r}. {suggest(given, names)}")
    return found
