"""The samples that a deployed model keeps: to calibrate itself on, and to learn from again."""

import logging
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from couq_dist.compute.backend import Flags, Ints
from couq_dist.compute.linear import balanced_rows, rows_by_label
from couq_dist.deploy.groups import UNNAMED, find_groups
from couq_dist.io.parquet import Vectors

log = logging.getLogger(__name__)

MOST_GIVEN, MOST_PSEUDO = 50_000, 5_000

GroupNames = Sequence[str | None] | None


def content_keys(vectors: Vectors) -> NDArray[np.uint64]:
    """A number for each embedding, which tells a sample whatever its id or its place."""
    digests = map(xxhash.xxh3_64_intdigest, np.ascontiguousarray(vectors))
    return np.fromiter(digests, np.uint64, len(vectors))


class Origin(IntEnum):
    """Where a sample's label came from."""

    GIVEN = 0  # from a person
    PSEUDO = 1  # from the learner
    MERGED = 2  # a mean of samples, as learners of format 1 kept them


class Reference(NamedTuple):
    vectors: Vectors
    codes: Ints
    origins: Ints
    rows: Ints  # in the data that came last, or -1 for an earlier sample
    named_groups: Ints
    groups: Ints  # the named ones, and the scenes found among the other samples

    @classmethod
    def empty(cls, width: int) -> "Reference":
        return cls(np.zeros((0, width), np.float32), *np.zeros((5, 0), np.int64))

    @property
    def is_given(self) -> Flags:
        return self.origins == Origin.GIVEN

    @property
    def is_guess(self) -> Flags:
        return (self.origins == Origin.PSEUDO) | (self.codes < 0)

    def take(self, rows: Ints | Flags) -> "Reference":
        return Reference._make(column[rows] for column in self)

    def extended(
        self, vectors: Vectors, codes: Ints, origins: Ints, groups: GroupNames, rows: Ints
    ) -> "Reference":
        """With these `rows` of new data, within the bounds: classes alike, the newest first."""
        numbers: dict[str | None, int] = {None: UNNAMED}
        first = self.named_groups.max(initial=0)
        names = [None] * len(rows) if groups is None else [groups[row] for row in rows.tolist()]
        named = np.array([numbers.setdefault(n, first + len(numbers)) for n in names], np.int64)
        order = np.random.default_rng(0).permutation(len(rows))
        order = order[_within_bounds(codes[rows[order]], origins[rows[order]])]
        rows, named = rows[order], named[order]
        new: tuple[Any, ...] = (vectors[rows], codes[rows], origins[rows], rows, named, named)
        earlier: tuple[Any, ...] = self._replace(rows=np.full(len(self.rows), -1))
        joined = Reference._make(np.concatenate(pair) for pair in zip(new, earlier, strict=True))
        kept = joined.take(_within_bounds(joined.codes, joined.origins))
        return kept._replace(groups=find_groups(kept.vectors, kept.codes, kept._usable_names()))

    def _usable_names(self) -> Ints:
        """A class that is one named group cannot be held out. If most are, nothing calibrates."""
        is_whole = np.zeros(len(self.codes), bool)
        for rows in rows_by_label(self.codes).values():
            named = self.named_groups[rows]
            is_whole[rows] = named[0] != UNNAMED and (named == named[0]).all()
        if 2 * is_whole.sum() <= len(is_whole):
            return self.named_groups
        log.warning(
            "Most samples are of classes that lie in a single named group, so scenes within it are "
            "held out instead. Other groups may get more false alarms: label more of them."
        )
        return np.where(is_whole, UNNAMED, self.named_groups)

    def with_given(self, vectors: Vectors, codes: Ints, groups: GroupNames) -> "Reference":
        """A label replaces what was kept for that sample: a guess, or an earlier label."""
        others = self.take(~np.isin(content_keys(self.vectors), content_keys(vectors)))
        origins = np.full(len(codes), Origin.GIVEN)
        return others.extended(vectors, codes, origins, groups, np.arange(len(codes)))


def _within_bounds(codes: Ints, origins: Ints) -> Ints:
    is_pseudo = origins == Origin.PSEUDO
    given, pseudo = np.flatnonzero(~is_pseudo), np.flatnonzero(is_pseudo)
    kept = given[balanced_rows(codes[given], MOST_GIVEN)]
    return np.union1d(kept, pseudo[balanced_rows(codes[pseudo], MOST_PSEUDO)])
