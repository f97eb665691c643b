"""Processes that decode ahead of a GPU, straight into memory that it can copy from."""

import mmap
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait

import numpy as np
import torch
from numpy.typing import NDArray

from couq_dist.data.embedding.allocator import keep_freed_memory
from couq_dist.data.embedding.pixels import Cropper, Decoded
from couq_dist.data.images import Encoded

_BATCHES_AHEAD = 4
_IMAGES_A_TASK = 32

_decoder_state: tuple[Cropper, NDArray[np.uint8]]  # a decoder's own


class Decoders:
    """Forked, as a DataLoader's workers are, so that they share `ring` and import nothing."""

    def __init__(self, cropper: Cropper, batch: int, processes: int) -> None:
        shape = (_BATCHES_AHEAD, batch, *cropper.shape)
        # Anonymous memory, unlike /dev/shm, is not limited to 64 MB in a container.
        self.ring = np.frombuffer(mmap.mmap(-1, int(np.prod(shape))), np.uint8).reshape(shape)
        fork = multiprocessing.get_context("fork")
        self._pool = ProcessPoolExecutor(processes, fork, _start_decoder, (cropper, self.ring))
        self._pool.submit(os.getpid).result()  # forks now, before the ring is pinned

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def batches(self, images: Sequence[Encoded]) -> Iterator[tuple[list[Decoded], torch.Tensor]]:
        """Full batches of crops, in order. Each is overwritten once the next is asked for."""
        slots, batch = self.ring.shape[:2]
        count = -(-len(images) // batch)
        ahead: deque[list[Future[list[Decoded]]]] = deque()
        try:
            for number in range(count):
                for later in range(number + len(ahead), min(number + slots, count)):
                    ahead.append(
                        self._start(later % slots, images[later * batch : (later + 1) * batch])
                    )
                outcomes = [outcome for task in ahead[0] for outcome in task.result()]
                ahead.popleft()
                yield outcomes, torch.from_numpy(self.ring[number % slots])
        finally:  # After an error, no task may still write into the next call's batches.
            wait([task for tasks in ahead for task in tasks])

    def _start(self, slot: int, images: Sequence[Encoded]) -> list[Future[list[Decoded]]]:
        return [
            self._pool.submit(_decode, slot, start, images[start : start + _IMAGES_A_TASK])
            for start in range(0, len(images), _IMAGES_A_TASK)
        ]


def _start_decoder(cropper: Cropper, ring: NDArray[np.uint8]) -> None:
    global _decoder_state
    _decoder_state = cropper, ring
    torch.set_num_threads(1)
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _decode(slot: int, start: int, images: Sequence[Encoded]) -> list[Decoded]:
    cropper, ring = _decoder_state
    return cropper.fill(ring[slot, start:], images)
