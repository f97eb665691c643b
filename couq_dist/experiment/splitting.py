"""Cutting each class's rows in two, so that a group, such as a video's frames, stays whole."""

from collections.abc import Sequence

import numpy as np

from couq_dist.compute.backend import Flags, Ints
from couq_dist.errors import UserError

Parts = dict[int, Ints]  # rows by class


def cut(rows: Ints, share: float) -> tuple[Ints, Ints]:
    count = round(share * len(rows))
    return rows[:count].copy(), rows[count:].copy()  # a view would keep all the rows


def shuffled(rows: Ints, groups: Ints | None, rng: np.random.Generator) -> Ints:
    """The rows of a group stay together, so that a `cut` parts at most one."""
    if groups is None:
        return rng.permutation(rows)
    own, places = np.unique(groups[rows], return_inverse=True)
    return rows[np.argsort(rng.permutation(len(own))[places], kind="stable")]


def hold_out(members: Parts, share: float, groups: Ints | None) -> tuple[Parts, Parts]:
    """That share of each class, and the rest. It is the same under every seed and name."""
    if groups is not None:
        return parted(members, _held_groups(members, share, groups)[groups])
    held, rest = {}, {}
    for label, rows in members.items():
        held[label], rest[label] = cut(np.random.default_rng(0).permutation(rows), share)
    return held, rest


def parted(members: Parts, is_held: Flags) -> tuple[Parts, Parts]:
    held = {label: rows[is_held[rows]] for label, rows in members.items()}
    return held, {label: rows[~is_held[rows]] for label, rows in members.items()}


def _held_groups(members: Parts, share: float, groups: Ints) -> Flags:
    """A group may hold several classes, so those with the fewest groups choose first."""
    is_held, is_placed = np.zeros((2, groups.max() + 1), bool)
    counted = [np.unique(groups[rows], return_counts=True) for rows in members.values()]
    for own, sizes in sorted(counted, key=lambda pair: (len(pair[0]), *pair[0][:1])):
        free = np.random.default_rng(0).permutation(np.flatnonzero(~is_placed[own]))
        held = sizes[is_held[own]].sum() + np.cumsum([0, *sizes[free]])
        misses = np.abs(held - share * sizes.sum())
        misses[(held == 0) | (held == sizes.sum())] = np.inf
        is_held[own[free[: misses.argmin()]]] = True
        is_placed[own] = True
    return is_held


def check_apart(groups: Ints, is_test: Flags, ids: Sequence[str] | None) -> None:
    """A data set's own test split must not share a group with its other rows."""
    shared = np.flatnonzero(is_test & np.isin(groups, groups[~is_test]))
    if len(shared):
        example = str(shared[0] if ids is None else ids[int(shared[0])])
        raise UserError(
            f"{len(shared):,} of its test samples, such as {example!r}, share their group with "
            "samples of another split, which would flatter every method. Give each group one "
            "split, or set `splits: [train]` to have a test set drawn by whole groups."
        )
