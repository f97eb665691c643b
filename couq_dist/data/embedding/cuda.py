"""Embedding on a GPU: decoding, copying and the model all run at the same time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from couq_dist.data.backbone import Recipe
from couq_dist.data.embedding.base import Embedder
from couq_dist.data.embedding.decoders import Decoders
from couq_dist.data.embedding.network import build_network
from couq_dist.data.embedding.pixels import Decoded
from couq_dist.data.images import Encoded
from couq_dist.errors import UserError


class CudaEmbedder(Embedder):
    def __init__(self, recipe: Recipe, cores: int) -> None:
        if not torch.cuda.is_available():
            raise UserError("This torch sees no GPU. Install its CUDA build, or set device: cpu.")
        super().__init__(recipe)
        self._network = build_network(recipe, "cuda")
        self._decoders = Decoders(self._cropper, self._batch_size(at_224=256, most=1024), cores)
        ring = self._decoders.ring
        torch.cuda.check_error(
            torch.cuda.cudart().cudaHostRegister(ring.ctypes.data, ring.nbytes, 0)
        )
        self._copying = torch.cuda.Stream()

    def close(self) -> None:
        self._decoders.close()
        torch.cuda.cudart().cudaHostUnregister(self._decoders.ring.ctypes.data)
        del self._network
        torch.cuda.empty_cache()

    @torch.inference_mode()
    def _run(self, images: Sequence[Encoded]) -> tuple[list[Decoded], Tensor]:
        outcomes, vectors = [], []
        for decoded, crops in self._decoders.batches(images):
            # Waits for the copy alone, which frees the batch's memory while the model runs on.
            with torch.cuda.stream(self._copying):
                on_card = crops.cuda()
            on_card.record_stream(torch.cuda.current_stream())
            vectors.append(self._network(on_card).clone())
            outcomes += decoded
        return outcomes, torch.cat(vectors)
