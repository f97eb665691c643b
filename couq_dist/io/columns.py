"""The names that users give their columns."""

import re
from collections import defaultdict
from collections.abc import Sequence

from couq_dist.errors import UserError, suggest

ID = ("id", "ids", "image_id", "file_name", "path")
LABEL = ("label", "labels", "class", "class_name", "category", "target", "y")
LIKELY_LABEL = (
    *LABEL,
    *("label_name", "category_name", "choice", "ground_truth", "targets"),
    *("class_id", "label_id", "category_id", "class_index", "class_label"),
)
IMAGE = (
    *("file_name", "path", "file_path", "image_path", "file", "image", "img", "id"),
    *("file_names", "paths", "file_paths", "image_paths", "files", "images", "image_id", "ids"),
    *("image_name", "image_file", "img_path", "img_name", "img_id", "name", "names"),
)
LIKELY_ID = (*IMAGE, "sample_id", "key", "keys", "uid", "uuid", "url")
EMBEDDING = ("embedding", "embeddings", "features", "feature", "vectors", "vector", "x")
LIKELY_EMBEDDING = (*EMBEDDING, "img_emb", "emb", "embs", "feat", "feats", "image_embeddings")
SPLIT = ("split",)
LIKELY_SPLIT = ("subset", "set", "data_set", "partition", "phase", "stage", "usage", "fold")

NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?$")  # with either decimal mark


def plain(name: str) -> str:
    """A header without its case, spaces and punctuation: `File Name` is `file_name`."""
    return "".join(filter(str.isalnum, name.casefold()))


def words(name: str) -> list[str]:
    """`seg_train2017` and `SegTrain 2017` both have the words seg, train and 2017."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def label_spellings(names: Sequence[str], usual: Sequence[str] = LIKELY_LABEL) -> list[str]:
    """Beside a column `x`, `y` is a coordinate."""
    return [name for name in usual if name != "y" or not find_column(names, ["x"])]


def numbered_columns(names: Sequence[str]) -> dict[str, list[str]]:
    """Columns such as `f_0`, `f_1`, …, in the order of their numbers, by what precedes those."""
    families: dict[str, dict[int, str]] = defaultdict(dict)
    for name in names:
        if found := re.fullmatch(r"([^\W\d][\w .-]*?)??[_ .-]?([0-9]{1,9})", name):
            families[found[1] or ""][int(found[2])] = name
    return {
        stem: [family[number] for number in sorted(family)]
        for stem, family in families.items()
        if len(family) > 1 and min(family) <= 1
    }


def find_column(names: Sequence[str], spellings: Sequence[str]) -> str | None:
    """The column with the first of these spellings that any has."""
    by_spelling = {plain(name): name for name in reversed(names)}
    for spelling in spellings:
        if spelling in names:
            return spelling
        if plain(spelling) and plain(spelling) in by_spelling:
            return by_spelling[plain(spelling)]
    return None


def choose_column(
    names: Sequence[str], given: str | None, usual: Sequence[str], place: object
) -> str | None:
    """The column that the user named, which must exist, or else one with a usual name."""
    found = find_column(names, [given] if given else usual)
    if given and not found:
        raise UserError(f"{place} has no column {given!r}. {suggest(given, names)}")
    return found
