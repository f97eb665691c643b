"""Query strategies: which rows of a pool to ask about. A method's `query` setting names one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Annotated

import numpy as np
from array_api_compat import array_namespace
from pydantic import AfterValidator

from couq_dist.compute.backend import Array, Floats, Ints, blockwise, to_host
from couq_dist.compute.coverage import Coverage
from couq_dist.compute.kmeans import fit_kmeans
from couq_dist.compute.linear import normalise, rows_by_label
from couq_dist.compute.neighbours import nearest
from couq_dist.compute.ridge import kernel
from couq_dist.errors import suggest
from couq_dist.methods.parts.labels import NO_ROWS, PoolLabels

_KMEANS_SHARE = 0.6
_CLUSTERS_A_QUERY, _TYPICAL_AMONG = 3, 20
_HERDING_SHARPNESS = 1.0
_MOST_CANDIDATES = 2000  # bounds the kernel among them


@dataclass(frozen=True)
class Candidates:
    """What a method tells its query strategy in one round."""

    features: Array  # of the whole pool
    known: PoolLabels
    scores: Floats  # higher for what the method finds more novel or less certain
    rng: np.random.Generator
    threshold: float | None = None  # on the scores, between old and new
    new_class_of: Callable[[Ints], Ints] | None = None  # of some rows, once there are new classes
    exemplars: Array | None = None  # of the known classes, in the space of the features

    @property
    def unasked(self) -> Ints:
        return np.flatnonzero(~self.known.asked)

    def labelled_points(self) -> Array:
        """The exemplars and the rows asked about so far, at unit length."""
        asked = self.features[np.flatnonzero(self.known.asked)]
        parts = [asked] if self.exemplars is None else [self.exemplars, asked]
        return normalise(array_namespace(asked).concat(parts))


def random(pool: Candidates, count: int) -> Ints:
    return pool.rng.permutation(pool.unasked)[:count]


def uncertain(pool: Candidates, count: int) -> Ints:
    return highest(pool.scores, pool.unasked, count)


def top(pool: Candidates, count: int) -> Ints:
    """COUQ's AL-Top: the highest scores of each new class in turn."""
    return _class_by_class(pool, [pool.scores], count)


def ambiguous(pool: Candidates, count: int) -> Ints:
    """COUQ's own: for each new class in turn, a score nearest the threshold and a highest one."""
    return _class_by_class(pool, [-np.abs(pool.scores - (pool.threshold or 0)), pool.scores], count)


def _class_by_class(pool: Candidates, rankings: list[Floats], count: int) -> Ints:
    rows = pool.known.open_rows if len(pool.known.open_rows) >= count else pool.unasked
    if pool.new_class_of is None:  # then at random, above the threshold
        above = 0 if pool.threshold is None else (pool.scores[rows] > pool.threshold).sum()
        return pool.rng.permutation(highest(pool.scores, rows, max(above, count)))[:count]
    groups = list(rows_by_label(pool.new_class_of(rows)).values())
    queues = [
        highest(ranking, rows[groups[place]], count)
        for place in pool.rng.permutation(len(groups))
        for ranking in rankings
    ]
    return _first_distinct(chain(*zip_longest(*queues)), count)


def _first_distinct(rows: Iterable[int | None], count: int) -> Ints:
    return np.array([row for row in dict.fromkeys(rows) if row is not None][:count], np.int64)


def kmeans(pool: Candidates, count: int) -> Ints:
    """K-means on the higher-scoring part of the pool, and each cluster's most central sample."""
    rows = highest(pool.scores, pool.unasked, max(count, int(_KMEANS_SHARE * len(pool.unasked))))
    if count == 0 or len(rows) == 0:
        return NO_ROWS
    points = normalise(pool.features[rows])
    clustering = fit_kmeans(points, count, int(pool.rng.integers(2**31)))
    chosen = to_host(nearest(normalise(clustering.centres), points, 1)[1])[:, 0]
    return _first_distinct([*rows[chosen], *rows], count)


def typiclust(pool: Candidates, count: int) -> Ints:
    """TypiClust (Hacohen et al., 2022): the densest sample of each large cluster that lacks labels.

    The paper makes a cluster for each label, and takes those that have none. Thousands of
    exemplars would leave single samples, so here clusters rank by their samples for each label.
    """
    rows, labelled = pool.unasked, pool.labelled_points()
    if count == 0 or len(rows) == 0:
        return NO_ROWS
    points = normalise(pool.features[rows])
    clustering = fit_kmeans(points, _CLUSTERS_A_QUERY * count, int(pool.rng.integers(2**31)))
    labels_in = np.bincount(clustering.assign(labelled), minlength=len(clustering.centres))
    clusters = rows_by_label(clustering.assign(points))
    queues = []
    for cluster in sorted(clusters, key=lambda c: (1 + labels_in[c]) / len(clusters[c])):
        own = clusters[cluster]
        cosines, _ = nearest(points[own], points[own], min(_TYPICAL_AMONG, len(own) // 2) + 1)
        queues.append(rows[own[np.argsort(-to_host(cosines.mean(axis=1)), kind="stable")]])
    return _first_distinct(chain(*zip_longest(*queues)), count)


def maxherding(pool: Candidates, count: int) -> Ints:
    """MaxHerding (Bae et al., 2024): greedily cover, by a kernel, what the labels leave open."""
    rows = pool.rng.permutation(pool.unasked)[: max(_MOST_CANDIDATES, count)]
    if count == 0 or len(rows) == 0:
        return NO_ROWS
    points, labelled = normalise(pool.features[rows]), pool.labelled_points()
    # One more point stands for all that are labelled, and is chosen first.
    similarities = np.pad(to_host(kernel(points, points, _HERDING_SHARPNESS)), (0, 1))
    if len(labelled):
        covered = blockwise(
            lambda block: kernel(block, labelled, _HERDING_SHARPNESS).max(axis=1),
            points,
            len(labelled),
        )
        similarities[-1, :-1] = similarities[:-1, -1] = to_host(covered)
    coverage, weights = Coverage(similarities), np.append(np.ones(len(rows)), 0)
    stand_in = coverage.choose(weights, 1, barred=np.arange(len(rows)))
    return rows[coverage.choose(weights, min(count, len(rows)), barred=stand_in)]


QUERIES: dict[str, Callable[[Candidates, int], Ints]] = {
    strategy.__name__: strategy
    for strategy in (ambiguous, kmeans, maxherding, random, top, typiclust, uncertain)
}


def _known_strategy(name: str) -> str:
    if name not in QUERIES:
        raise ValueError(f"there is no strategy {name!r}. {suggest(name, QUERIES)}")
    return name


Query = Annotated[str, AfterValidator(_known_strategy)]


def spread(budget: int, rounds: int) -> list[int]:
    """The budget over at most `rounds` rounds, the larger shares first."""
    return [len(share) for share in np.array_split(range(budget), max(min(rounds, budget), 1))]


def highest(scores: Floats, rows: Ints, count: int) -> Ints:
    """The `count` of `rows` with the highest scores, highest first."""
    if 0 < count < len(rows):
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]
