"""A prior for pools that hold as much of each old class, and as much of each new one."""

from collections.abc import Callable

from array_api_compat import array_namespace

from couq_dist.compute.backend import Array
from couq_dist.compute.linear import softmax

_STEPS = 3  # for each set of logits, which differs little from the last
_PRIOR_COUNT = 0.5


class EvenPrior:
    """Sinkhorn's scaling, apart for the first `old` classes and for the others."""

    def __init__(self, old: int, shares_from: Callable[[Array], Array] = softmax) -> None:
        self._old, self._shares_from = old, shares_from
        self._corrections: Array = 0.0
        self._log_prior: Array = 0.0

    def shares(self, logits: Array) -> Array:
        """(pool, classes) probabilities, nearer to even with each call."""
        xp = array_namespace(logits)
        for _ in range(_STEPS):
            counts = self._shares_from(logits + self._log_prior).sum(axis=0) + _PRIOR_COUNT
            sides = [side for side in (counts[: self._old], counts[self._old :]) if len(side)]
            even = xp.concat([xp.ones_like(side) * side.mean() for side in sides])
            self._corrections += xp.log(even / counts)
            self._log_prior = xp.log(even) + self._corrections
        return self._shares_from(logits + self._log_prior)
