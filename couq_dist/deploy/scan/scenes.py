"""Which rows count as one sample. The frames of any odd scene would make a novel cluster."""

from typing import NamedTuple, Self

import numpy as np

from couq_dist.compute.backend import Ints
from couq_dist.compute.linear import normalise, rows_by_label
from couq_dist.deploy.groups import UNNAMED, find_groups
from couq_dist.deploy.reference import GroupNames, Reference
from couq_dist.io.parquet import Vectors

_LEAST_FRAMES = 0.25  # fewer rows that seem to share scenes are likelier a tight new class


class SceneRule(NamedTuple):
    """One rule for the batch and the reference: the side that it split more would stand out."""

    is_video: bool
    uses_names: bool
    widest: float  # the mean cosine distance within a known class, at the upper quartile

    @classmethod
    def suiting(cls, reference: Reference, vectors: Vectors, predicted: Ints, named: Ints) -> Self:
        """For this reference and this sample of a batch."""
        classes = [rows for rows in rows_by_label(reference.codes).values() if len(rows) > 1]
        spreads = [normalise(reference.vectors[rows]).var(axis=0, ddof=1).sum() for rows in classes]
        widest = float(np.quantile(spreads or [2], 0.75))
        is_video = _holds_frames(reference.groups) or _holds_frames(
            find_groups(vectors, predicted, named, widest)
        )
        return cls(is_video, bool((named != UNNAMED).any()), widest)

    def scenes(self, vectors: Vectors, predicted: Ints, named: Ints) -> Ints:
        """A number for each row, which the rows of one scene share."""
        if self.is_video:
            return find_groups(vectors, predicted, named if self.uses_names else None, self.widest)
        firsts: dict[int, int] = {}
        equal = [firsts.setdefault(hash(row.tobytes()), at) for at, row in enumerate(vectors)]
        return np.where(named == UNNAMED, equal, len(named) + named)


def _holds_frames(scenes: Ints) -> bool:
    return len(np.unique(scenes)) < (1 - _LEAST_FRAMES) * len(scenes)


def numbered(groups: GroupNames, count: int) -> Ints:
    if groups is None:
        return np.full(count, UNNAMED)
    numbers: dict[str | None, int] = {None: UNNAMED}
    return np.array([numbers.setdefault(name, len(numbers)) for name in groups])


def one_of_each(scenes: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """A random row of each scene, and the place of each row's scene among them."""
    order = rng.permutation(len(scenes))
    names, firsts = np.unique(scenes[order], return_index=True)
    return order[firsts], np.searchsorted(names, scenes)
