"""Samples to ask about beyond the learner's own questions."""

from collections.abc import Sequence

import numpy as np

from couq_dist.compute.backend import Floats, Ints
from couq_dist.compute.coverage import Coverage
from couq_dist.compute.linear import normalise
from couq_dist.deploy.pool import Pool

_CANDIDATES = 400
_SHARPNESS = 4.0


def novel_and_varied(
    pool: Pool, rows: Ints, novelty: Floats, asked: Sequence[int], count: int
) -> list[int]:
    """Up to `count` of `rows` that stand for the most novel of them, away from those `asked`."""
    ranked = rows[np.argsort(-novelty, kind="stable")]
    candidates = ranked[~np.isin(ranked, asked)][:_CANDIDATES]
    if not len(candidates):
        return []
    points = pool.directions[[*candidates, *asked]]
    points = normalise(points - points.mean(axis=0))
    kernel = np.exp(_SHARPNESS * (points[: len(candidates)] @ points.T - 1))
    among, to_asked = np.split(kernel, [len(candidates)], axis=1)
    # What an earlier question already stands for is no gain.
    gains = np.maximum(among - to_asked.max(axis=1, keepdims=True, initial=0), 0)
    weights = np.linspace(1, 0.1, len(candidates))
    chosen = Coverage(gains).choose(weights, min(count, len(candidates)), np.zeros(0, np.int64))
    return candidates[chosen].tolist()
