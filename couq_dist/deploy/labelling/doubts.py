"""When a name typed on the page may not be the new class that it would make."""

from collections.abc import Collection
from typing import NamedTuple

from couq_dist.data.names import looks_like_no_label, near_duplicates
from couq_dist.io.columns import NUMBER, plain


class Doubt(NamedTuple):
    reason: str  # completes a sentence that starts with the name
    similar: list[str]  # the classes that may be meant
    is_misspelling: bool = False  # of one of them, or one of them of it


def doubt_about(name: str, classes: Collection[str]) -> Doubt | None:
    """Why to ask before `name` joins the classes, if at all."""
    if name in classes:
        return None
    if near := near_duplicates(name, classes):
        return Doubt("is close to a class that you already have", near, is_misspelling=True)
    words = [plain(word) for word in name.split()]
    if looks_like_no_label(name) or not any(words):
        return Doubt("does not look like a class", [])
    if NUMBER.fullmatch(name) and any(NUMBER.fullmatch(known) for known in classes):
        return None  # 2 is no part of 20
    if wholes := [known for known in classes if all(word in plain(known) for word in words)]:
        return Doubt("is part of the name of a class", wholes)
    if NUMBER.fullmatch(name):
        return Doubt("is a number, and no other class is", [])
    return None
