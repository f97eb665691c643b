"""Hashing on a cluster's workers, so that a large data set does not pass through the head."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from couq_dist.data.digests import hashing_spread
from couq_dist.errors import UserError

_TASKS_A_CORE = 2


def hashing_on_workers(note: Callable[[str], None]) -> AbstractContextManager[None]:
    """For the sources that are opened meanwhile, while Ray is connected."""
    return hashing_spread(partial(_in_order, note))


def _in_order(
    note: Callable[[str], None], function: Callable[[Any], Any], pieces: Iterable[Any]
) -> Iterator[Any]:
    import ray

    from couq_dist.engine.cluster import capacity, placement

    capacity.require([{"CPU": 1}], "a task that hashes files")
    placement.wait_for_a_worker("cpu", note)
    task = ray.remote(_apply).options(name="hash files")
    running, most = deque[Any](), _TASKS_A_CORE * capacity.most("CPU")
    try:
        for piece in pieces:
            running.append(task.remote(function, piece))
            if len(running) >= most:
                yield ray.get(running.popleft())
        while running:
            yield ray.get(running.popleft())
    except UserError as error:
        raise UserError(str(getattr(error, "cause", error))) from None


def _apply(function: Callable[[Any], Any], piece: Any) -> Any:
    return function(piece)
