"""What a file's name and values say of whether it holds labels."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable

from couq_dist.data.decoding import images_among
from couq_dist.data.names import looks_like_no_label, same_spelling
from couq_dist.io import columns, files
from couq_dist.io.csv import Sheet

SOUNDS_LIKE_LABELS = re.compile(r"label|class|annot|metadata|truth|target")


def is_legend(sheet: Sheet, images: int) -> bool:
    """It gives each class's number a name. Those numbers would also fit a few numbered images."""
    rows = [row.cells for row in itertools.islice(sheet.rows(), (images + 1) // 2)]
    cells = [set(column) for column in zip(*rows, strict=True)]
    counts = [set(map(str, range(first, first + len(rows)))) for first in (0, 1)]
    is_few = (
        2 * len(rows) < images and len(cells) > 1 and not any(images_among(row) for row in rows)
    )
    return is_few and all(len(c) == len(rows) for c in cells) and any(c in counts for c in cells)


def disagreement(
    pairs: Iterable[tuple[str | None, str | None]],
) -> tuple[str | None, str | None] | None:
    """A folder and a label that is neither its name nor a number that stands for it alone."""
    folders_of, labels_of = defaultdict(set), defaultdict(set)
    for folder, label in dict.fromkeys(pairs):
        if folder and label and not (looks_like_no_label(label) or looks_like_no_label(folder)):
            folders_of[label].add(folder)
            labels_of[folder].add(label)
            is_code = label.isdigit() and len(folders_of[label]) == len(labels_of[folder]) == 1
            if not is_code and not same_spelling(folder, label):
                return folder, label
    return None


def are_categories(values: list[str | None]) -> bool:
    """A few words, or codes that count from near 0, as sizes and scores do not."""
    distinct = set(filter(None, values))
    if all(re.fullmatch(r"[-\d.,:/ ]+", value) for value in distinct):
        distinct = (
            distinct if distinct <= set(map(str, range(-1, 2 * len(distinct) + 1))) else set()
        )
    return 1 < len(distinct) <= 0.75 * len(values)


def speaks_of_labels(content: bytes) -> bool:
    """In its header, or in a key or a tag."""
    text = content[: 2**16].decode(errors="replace")
    header = re.split(r"[,;\t|]", text.partition("\n")[0][:1000])
    has_key = re.search(r"""["<](label|class|choice|annotation|categor)\w*("\s*:|[ >])""", text)
    return bool(has_key or columns.find_column(header, columns.LIKELY_LABEL))


def is_metadata(name: str) -> bool:
    return files.stem(name).lower() == "metadata"
