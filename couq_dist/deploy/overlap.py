"""Blocks of samples on several threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Block = TypeVar("Block")
Result = TypeVar("Result")


def overlapped(
    function: Callable[[Block], Result], blocks: Iterable[Block], most_threads: int
) -> Iterator[Result]:
    """`map`, with a block to each thread that BLAS would use.

    BLAS alone leaves all cores but one idle while a block is read, passed through an
    element-wise step, or written.
    """
    blas = ThreadpoolController().select(user_api="blas")
    threads = min(max((each["num_threads"] for each in blas.info()), default=1), most_threads)
    if threads < 2:
        yield from map(function, blocks)
        return
    running: deque[Future[Result]] = deque()
    with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            running.append(pool.submit(function, block))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
