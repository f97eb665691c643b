"""How often each piece of work has been begun. Ray Data would retry one for ever."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote(num_cpus=0)
class Attempts:
    def __init__(self) -> None:
        self._counts = Counter[Hashable]()

    def begin(self, piece: Hashable) -> int:
        self._counts[piece] += 1
        return self._counts[piece]


@contextmanager
def counting_attempts() -> Iterator[Any]:
    """An actor on this node, where it outlives the workers."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    attempts = Attempts.options(scheduling_strategy=here).remote()  # type: ignore[attr-defined]
    try:
        yield attempts
    finally:
        ray.kill(attempts)
