"""Fit a trial's subspaces and clusterings side by side, with the code that fits them in process."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from couq_dist.compute.backend import Backend, Device, to_host
from couq_dist.compute.fitter import Fitter, Library
from couq_dist.engine.cluster.resources import (
    ACTORS_PAY_FROM_KMEANS_ROWS,
    ACTORS_PAY_FROM_PCA_ORDER,
    TrialResources,
)
from couq_dist.engine.trial_run import limit_threads


def _moved(fitted: Any, move: Callable[[Any], Any]) -> Any:
    """The same named tuple, with each of its arrays moved."""
    return fitted._make(map(move, fitted))


# It keeps nothing between calls, so Ray may restart it and call again.
@ray.remote(max_restarts=3, max_task_retries=3)
class FitActor:
    def __init__(self, title: str, device: Device, library: Library) -> None:
        limit_threads(1)
        self._title = title
        self._backend = Backend(device)
        self._fitter = Fitter(library)

    def __repr__(self) -> str:
        return self._title

    def subspaces(self, groups: Sequence[Any], variance: float) -> list[Any]:
        fitted = self._fitter.subspaces([self._backend.put(group) for group in groups], variance)
        return [_moved(subspace, to_host) for subspace in fitted]

    def kmeans(self, counts: Sequence[int], features: Any, seed: int) -> list[Any]:
        fitted = self._fitter.kmeans(self._backend.put(features), counts, seed)
        return [_moved(clustering, to_host) for clustering in fitted]


class ActorFitter(Fitter):
    """Deals the items of each call out to actors in the trial's placement group."""

    def __init__(
        self, sweep: str, resources: TrialResources, backend: Backend, library: Library
    ) -> None:
        super().__init__(library)
        self.trial = ""  # names the tasks in Ray's dashboard
        self._sweep, self._resources, self._backend = sweep, resources, backend

    @cached_property
    def _actors(self) -> list[Any]:
        """Started at the first call that needs them, which many methods never make."""
        return [self._start(index) for index in range(self._resources.fit_actors)]

    def _start(self, index: int) -> Any:
        group: Any = ray.util.get_current_placement_group()
        bundle = max(0, index + 1 - self._resources.fit_actors_at_home)
        placed = FitActor.options(  # type: ignore[attr-defined]
            num_cpus=1 if bundle else 0,
            num_gpus=self._resources.gpu,
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, bundle),
        )
        title = f"fit actor {index + 1} of {self._sweep}"
        return placed.remote(title, self._backend.device, self.library)

    def subspaces(self, groups: Sequence[Any], variance: float) -> list[Any]:
        orders = [min(group.shape) for group in groups]
        if not self._pays(orders, ACTORS_PAY_FROM_PCA_ORDER):
            return super().subspaces(groups, variance)
        costs = [math.prod(group.shape) * min(group.shape) for group in groups]
        return self._deal("subspaces", [to_host(group) for group in groups], costs, variance)

    def kmeans(self, features: Any, counts: Sequence[int], seed: int) -> list[Any]:
        if not self._pays([features.shape[0]] * len(counts), ACTORS_PAY_FROM_KMEANS_ROWS):
            return super().kmeans(features, counts, seed)
        return self._deal("kmeans", counts, counts, ray.put(to_host(features)), seed)

    def _pays(self, sizes: Sequence[int], threshold: int) -> bool:
        """Two fits at least, or there is nothing to do side by side."""
        return sum(size >= threshold or not self._resources.only_large_fits for size in sizes) >= 2

    def _deal(
        self, method: str, items: Sequence[Any], costs: Sequence[int], *shared: Any
    ) -> list[Any]:
        """Call `method` on a share of the items at each actor. The costliest are dealt first."""
        shares: list[list[int]] = [[] for _ in self._actors]
        loads = np.zeros(len(shares))
        for index in np.argsort(costs)[::-1]:
            shares[loads.argmin()].append(index)
            loads[loads.argmin()] += costs[index]
        calls = [
            getattr(actor, method)
            .options(name=f"fit {method}: {self.trial}")
            .remote([items[index] for index in share], *shared)
            for actor, share in zip(self._actors, shares, strict=True)
            if share
        ]
        results = [fitted for part in ray.get(calls) for fitted in part]
        order = np.argsort([index for share in shares for index in share])
        # The copy lets go of the object store, where arrays are read-only.
        return [_moved(results[i], lambda part: self._backend.put(np.copy(part))) for i in order]
