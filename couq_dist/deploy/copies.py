"""Near copies, such as the frames of one scene, count as one sample.

Left in, they would hide each other's neighbours from a learner, and use up its budget.
"""

import numpy as np

from couq_dist.compute.backend import Floats, Ints
from couq_dist.compute.index import nearest_at_scale
from couq_dist.compute.linear import normalise, rows_by_label
from couq_dist.compute.neighbours import nearest

_RADIUS = 0.15  # of the mean cosine distance within a class
_LINKS = 8
_ROWS_PROBED, _LEAST_SHARE = 200, 0.1  # fewer copies do no harm that is worth a full search
# A group past any of these is no scene, but a class that is dense by nature.
_MOST_OF_A_CLASS, _MOST_OF_A_POOL, _MOST_USUAL_SIZES = 0.25, 0.05, 10


def distinct_examples(vectors: Floats, labels: Ints) -> tuple[Ints, float]:
    """The rows that stand for each class's samples, and the radius that suits pools."""
    stand_ins, radii = np.arange(len(labels)), []
    for rows in rows_by_label(labels).values():
        if len(rows) > 1:
            unit = normalise(vectors[rows])
            radii.append(_RADIUS * unit.var(axis=0, ddof=1).sum())
            stand_ins[rows] = rows[_stand_ins(unit, radii[-1], _MOST_OF_A_CLASS)]
    return np.unique(stand_ins), float(np.median(radii)) if radii else 0.0


def distinct_pool(pool: Floats, radius: float) -> tuple[Ints, Ints]:
    """The rows that stand for the pool, and each row's place among them."""
    stand_ins = _stand_ins(normalise(pool), radius, _MOST_OF_A_POOL)
    kept = np.unique(stand_ins)
    return kept, np.searchsorted(kept, stand_ins)


def _stand_ins(unit: Floats, radius: float, largest_share: float) -> Ints:
    """Each row's stand-in: one for a scene, and for a dense class one to a scene's worth."""
    stand_ins = np.arange(len(unit))
    probed = unit[:: len(unit) // _ROWS_PROBED + 1]
    if np.mean(nearest(probed, unit, 2)[0][:, -1] > 1 - radius) < _LEAST_SHARE:
        return stand_ins
    groups = _groups(unit, radius)
    sizes, largest = np.bincount(groups)[groups], largest_share * len(unit)
    usual = int(np.median(np.where(sizes <= largest, sizes, 1)))
    for rows in rows_by_label(groups).values():
        is_dense = len(rows) > min(largest, _MOST_USUAL_SIZES * usual)
        step = usual if is_dense else len(rows)
        stand_ins[rows] = rows[np.arange(len(rows)) // step * step]
    return stand_ins


def _groups(unit: Floats, radius: float) -> Ints:
    """For each row, the first row that steps shorter than `radius` lead to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    firsts = active = np.arange(len(unit))
    while len(active) > 1:
        cosines, others = nearest_at_scale(unit, unit, _LINKS)
        is_link = cosines > 1 - radius
        ends = np.nonzero(is_link)[0], others[is_link]
        links = coo_array((is_link[is_link], ends), (len(unit), len(unit)))
        _, leaders, parts, sizes = np.unique_all(connected_components(links, directed=False)[1])
        moved = np.arange(len(firsts))
        moved[active] = active[leaders[parts]]
        # Many copies of one frame fill its links, so what has merged looks around again.
        again = np.sort(leaders[sizes > 1])
        firsts, active, unit = moved[firsts], active[again], unit[again]
    return firsts
