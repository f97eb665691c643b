"""Query strategies: which rows of a pool to ask about. A method's `query` setting names one."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from couq_dist.compute.backend import Array, Floats, Ints
from couq_dist.compute.linear import rows_by_label
from couq_dist.errors import suggest
from couq_dist.methods.parts.labels import PoolLabels


@dataclass(frozen=True)
class Candidates:
    """What a method tells its query strategy in one round."""

    features: Array  # of the whole pool
    known: PoolLabels
    scores: Floats  # higher for what the method finds more novel or less certain
    rng: np.random.Generator
    threshold: float | None = None  # on the scores, between old and new
    new_class_of: Callable[[Ints], Ints] | None = None  # of some rows, once there are new classes

    @property
    def unasked(self) -> Ints:
        return np.flatnonzero(~self.known.asked)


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
    in_turn = (row for row in chain(*zip_longest(*queues)) if row is not None)
    return np.array(list(dict.fromkeys(in_turn))[:count], np.int64)


QUERIES: dict[str, Callable[[Candidates, int], Ints]] = {
    strategy.__name__: strategy for strategy in (ambiguous, random, top, uncertain)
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
