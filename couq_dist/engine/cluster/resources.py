"""How much of the cluster one trial gets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from couq_dist.compute.backend import Device
from couq_dist.experiment.config import SweepConfig

# A smaller trial gains little from a second thread. On one, its result is the same to the bit
# wherever it runs.
LARGE_FROM_VALUES = 30_000_000
MOST_THREADS = 16

# From `python -m benchmarks fit_actors`. A PCA decomposes a matrix whose order is the smaller of
# its samples and dimensions, which threads do badly; below these sizes, shipping it costs more.
ACTORS_PAY_FROM_PCA_ORDER = 768
ACTORS_PAY_FROM_KMEANS_ROWS = 300

_WORKING_COPIES = 2  # of the features, which a trial holds beside the shared matrix at its peak
_SMALLEST_CARD_BYTES = 16e9
_CONTEXT_BYTES = 1.5e9
_MOST_TRIALS_PER_GPU = 4


@dataclass(frozen=True)
class TrialResources:
    """A coordinator's threads, its fit actors, and the share of a GPU that each of them has."""

    threads: int = 1
    fit_actors: int = 0
    gpu: float = 0
    memory: int = 0  # bytes, so that a node with many cores takes no more trials than it can hold
    only_large_fits: bool = False  # the rest stay in the coordinator

    def bundles(self) -> list[dict[str, float]]:
        """The coordinator's bundle, and then one for each fit actor that needs its own."""
        gpu = {"GPU": self.gpu} if self.gpu else {}
        others = self.fit_actors - self.fit_actors_at_home
        memory = {"memory": self.memory} if self.memory else {}
        return [{"CPU": self.threads, **gpu, **memory}, *({"CPU": 1, **gpu} for _ in range(others))]

    @property
    def fit_actors_at_home(self) -> int:
        """Those that use the coordinator's cores, which are idle while it waits for them."""
        return 0 if self.gpu else min(self.fit_actors, self.threads)


def choose_resources(
    config: SweepConfig,
    device: Device,
    shape: tuple[int, ...],
    trials: int,
    nodes: Sequence[Mapping[str, float]],
) -> TrialResources:
    """Resolve the config's `auto` settings, for features of this shape on nodes of these resources.

    `trials` counts the whole grid and not what is left of it, so a resumed sweep chooses alike.
    """
    values = math.prod(shape)
    working_bytes = _WORKING_COPIES * 4 * values
    if device == "cuda":
        fitting = int(_SMALLEST_CARD_BYTES / (_CONTEXT_BYTES + 4 * values + working_bytes))
        sharing = _chosen(config.trials_per_gpu, min(max(fitting, 1), _MOST_TRIALS_PER_GPU))
        share = (10_000 // sharing) / 10_000  # Ray counts in ten-thousandths
        return TrialResources(_chosen(config.threads, 1), _chosen(config.fit_actors, 0), share)

    spare, memory = 1, 0
    if values >= LARGE_FROM_VALUES:
        widest = max(nodes, key=lambda node: node.get("CPU", 0))
        cores = sum(node.get("CPU", 0) for node in nodes)
        spare = int(max(1, min(cores // trials, widest.get("CPU", 0), MOST_THREADS)))
        memory = int(min(working_bytes, widest.get("memory", 0)))  # an estimate refuses nothing
    threads = _chosen(config.threads, spare)
    if config.fit_actors == "auto" and threads > 1:
        return TrialResources(threads, fit_actors=threads, memory=memory, only_large_fits=True)
    return TrialResources(threads, _chosen(config.fit_actors, 0), memory=memory)


def _chosen(setting: str | int, automatic: int) -> int:
    return setting if isinstance(setting, int) else automatic
