"""Embedding on a CPU: each core runs its own small batches, which stay in its cache."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from couq_dist.data.backbone import Recipe
from couq_dist.data.embedding.base import Embedder
from couq_dist.data.embedding.cpu_layers import tune_for_cpu
from couq_dist.data.embedding.network import build_network
from couq_dist.data.embedding.pixels import Decoded
from couq_dist.data.images import Encoded


class CpuEmbedder(Embedder):
    def __init__(self, recipe: Recipe, cores: int) -> None:
        super().__init__(recipe)
        self._batch = self._batch_size(at_224=4, most=16)
        self._network = build_network(recipe, "cpu")
        tune_for_cpu(self._network, recipe.backbone)
        self._callers_threads = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        torch.set_num_threads(self._callers_threads)

    def _run(self, images: Sequence[Encoded]) -> tuple[list[Decoded], Tensor]:
        batches = [images[at : at + self._batch] for at in range(0, len(images), self._batch)]
        outcomes, vectors = zip(*self._pool.map(self._run_batch, batches), strict=True)
        return [outcome for batch in outcomes for outcome in batch], torch.cat(vectors)

    @torch.inference_mode()
    def _run_batch(self, images: Sequence[Encoded]) -> tuple[list[Decoded], Tensor]:
        crops = np.zeros((self._batch, *self._cropper.shape), dtype=np.uint8)
        outcomes = self._cropper.fill(crops, images)
        return outcomes, self._network(torch.from_numpy(crops)).clone()
