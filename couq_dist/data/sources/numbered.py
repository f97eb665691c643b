"""Embeddings that are spread over numbered columns, one for each dimension."""

import logging
import re
from collections.abc import Sequence

from couq_dist.errors import UserError
from couq_dist.io import columns

logger = logging.getLogger(__name__)

_EMBEDDING_STEMS = (*columns.EMBEDDING[:-1], "emb", "feat", "dim")
_SHORT_STEMS = ("", "x", "f", "v", "z", "e", "d")


def choose_family(
    numeric: Sequence[str], header: Sequence[str], given: str | None, place: str
) -> tuple[str, list[str]] | None:
    """The numbered columns that hold the embeddings, and what their names begin with.

    A few under another name may as well be scores or a box's corners, the more so beside paths.
    """
    families = columns.numbered_columns(numeric)
    has_paths = columns.find_column(header, [name for name in columns.IMAGE if name != "id"])
    stem = columns.find_column(list(families), [given] if given else _EMBEDDING_STEMS)
    if stem is None and not given:
        wide = [
            stem
            for stem, family in families.items()
            if len(family) >= (32 if has_paths and stem.lower() not in _SHORT_STEMS else 5)
            and not re.search("prob|score|logit|pred|class|label", stem.lower())
        ]
        if len(wide) > 1:
            raise UserError(f"{place}: set `embedding_column` to one of {', '.join(wide)}.")
        if (stem := next(iter(wide), None)) is not None:
            span = f"{families[stem][0]!r} to {families[stem][-1]!r}"
            logger.warning(f"{place}: taking the columns {span} for the embeddings.")
    if stem is None:
        return None
    family = families[stem]
    first, last = (int(columns.words(name)[-1]) for name in (family[0], family[-1]))
    if last - first + 1 != len(family):
        raise UserError(
            f"{place} has only {len(family):,} of the columns {family[0]!r} to {family[-1]!r}. "
            "Restore the others, or number them anew."
        )
    return stem, family
