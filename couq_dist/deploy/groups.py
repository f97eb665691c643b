"""Samples that belong together, such as the frames of one scene, and folds that keep them so.

Held out alone, a frame looks familiar beside its neighbours in time, and an unseen scene does not.
"""

from collections.abc import Iterator

import numpy as np

from couq_dist.compute.backend import Floats, Ints
from couq_dist.compute.linear import normalise, rows_by_label

UNNAMED = -1

_LINKAGE = 0.9  # clusters are cut at this share of the median cosine distance within a class
# A cluster is a scene if its samples' nearest neighbours are this much nearer than their 20th.
# The ratio is about 0.3 for video frames, and 0.6 to 0.75 for independent images.
_SCENE_RATIO, _FAR_NEIGHBOUR = 0.45, 20
_COPY_DISTANCE = 0.15  # of the median too: frames so alike may fill all 20 places
_MOST_LINKED = 1500  # samples at once, as linkage takes all their distances


def find_groups(
    vectors: Floats, codes: Ints, named: Ints | None = None, widest: float = 2.0
) -> Ints:
    """Each sample's group, numbered from 0. An independent sample is a group by itself.

    Samples with the same number in `named` share a group. For those that are UNNAMED, scenes are
    looked for within each of the classes `codes`. Where these are only predicted, give a known
    class's usual cosine distance as `widest`: a new class beside a known one is no scene.
    """
    named = np.full(len(codes), UNNAMED) if named is None else named
    is_named = named != UNNAMED
    groups = np.where(is_named, len(codes) + named, np.arange(len(codes)))
    for own in rows_by_label(codes).values():
        if not is_named[own].all():
            unit = normalise(vectors[own])
            for part in _parts(unit, np.arange(len(own))):
                for scene in _scenes(unit[part], widest):
                    rows = own[part[scene]]
                    groups[rows[~is_named[rows]]] = groups[rows].max()  # a named one, if any
    return np.unique(groups, return_inverse=True)[1]


def assign_folds(groups: Ints, codes: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Each sample's fold. A group stays whole, and each class is spread over the folds."""
    _, firsts, places, sizes = np.unique_all(groups)
    order = np.lexsort((rng.random(len(sizes)), -sizes, codes[firsts]))
    return (np.argsort(order) % count)[places]


def _parts(unit: Floats, rows: Ints) -> Iterator[Ints]:
    """Halves, by the direction of most variance, which seldom parts a scene."""
    if len(rows) <= _MOST_LINKED:
        yield rows
        return
    centred = unit[rows] - unit[rows].mean(axis=0)
    direction = centred[0]
    for _ in range(3):
        direction = normalise(((centred @ direction) @ centred)[None])[0]
    for half in np.array_split(rows[np.argsort(centred @ direction)], 2):
        yield from _parts(unit, half)


def _scenes(unit: Floats, widest: float) -> list[Ints]:
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(unit) < 2:
        return []
    distances = np.maximum(1 - unit @ unit.T, 0)
    pairs = squareform(distances, checks=False)
    usual, far = min(np.median(pairs), widest), min(_FAR_NEIGHBOUR, len(unit) // 2)
    ranked = np.minimum(np.partition(distances, [1, far], axis=1), widest)
    closeness = ranked[:, 1] / (
        np.maximum(_SCENE_RATIO * ranked[:, far], _COPY_DISTANCE * usual) + 1e-6
    )
    clusters = rows_by_label(fcluster(linkage(pairs, "average"), _LINKAGE * usual, "distance"))
    return [rows for rows in clusters.values() if closeness[rows].mean() < 1]
