"""Extraction from JPEG files on a GPU, against timm under a 16-worker DataLoader with autocast.

It needs neither Ray nor a network: the weights are random, and the same on both sides.
"""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from joblib import cpu_count
from safetensors.torch import save_file
from torch.utils.data import DataLoader

from benchmarks import extraction_peer
from benchmarks.photographs import least_cosine, write_jpegs
from benchmarks.timing import best_of, report
from couq_dist.data.backbone import Backbone
from couq_dist.data.embedding.embedders import make_embedder
from couq_dist.data.images import Address, ImageReader
from couq_dist.data.store import FeatureStore
from couq_dist.io.location import Location

DISTINCT_FILES = 1024
PASSES = 32
PEER_WORKERS, PEER_BATCH = 16, 128
LEAST_COSINE = 0.999


def run(scratch: Path, name: str) -> None:
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=0).eval()
    save_file(model.state_dict(), weights := str(scratch / "random.safetensors"))
    recipe = FeatureStore.at(scratch).recipe(Backbone(name=name, weights=weights).on("cuda"))
    model.cuda()
    print(f"{torch.cuda.get_device_name()}, {cpu_count()} cores, {name}")

    with closing(make_embedder(recipe, "cuda", cpu_count())) as embedder:
        for width, height in ((64, 64), (500, 375)):
            paths = write_jpegs(scratch / f"{width}", DISTINCT_FILES, (width, height))
            _compare(embedder, model, paths, f"{width}×{height}")


def _compare(embedder: Any, model: Any, paths: list[Path], size: str) -> None:
    reader = ImageReader(Location.of(paths[0].parent))
    addresses = [Address(path.name) for path in paths] * PASSES

    def ours(wanted: list[Address]) -> Any:
        chunks = reader.chunks(wanted, "cuda", cpu_count())
        return np.concatenate([embedder.embed(reader.fetch(chunk)).vectors for chunk in chunks])

    # The first, short pass starts the peer's workers, and gives the float32 reference.
    order = list(range(2 * PEER_WORKERS * PEER_BATCH))
    loader = DataLoader(
        extraction_peer.Files(paths * PASSES, model),
        PEER_BATCH,
        sampler=order,
        num_workers=PEER_WORKERS,
        pin_memory=True,
        persistent_workers=True,
    )
    reference = extraction_peer.embed(model, loader, "cuda")
    with torch.autocast("cuda"):
        extraction_peer.embed(model, [torch.zeros(PEER_BATCH, *loader.dataset[0].shape)], "cuda")
        order[:] = range(len(addresses))
        began = time.perf_counter()
        extraction_peer.embed(model, loader, "cuda")
        peer_seconds = time.perf_counter() - began

    # Random weights put all images close together, so compare what is left without their mean.
    mean = reference.mean(axis=0)
    cosine = least_cosine(ours(addresses[: len(reference)]) - mean, reference - mean)
    seconds = best_of(lambda: ours(addresses), 1)
    count, kilobytes = len(addresses), np.mean([path.stat().st_size for path in paths]) / 1000
    report(
        f"extract {count:,} JPEGs of {size} ({kilobytes:.0f} kB), GPU",
        seconds,
        peer_seconds,
        f"{count / seconds:,.0f} and {count / peer_seconds:,.0f} images/s, "
        f"centred cosine to float32 ≥ {cosine:.5f}",
    )
    if not cosine >= LEAST_COSINE:
        print(f"The embeddings disagree: the cosine should be at least {LEAST_COSINE}.")
