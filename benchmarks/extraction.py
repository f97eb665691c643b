"""`couq extract` against timm under a DataLoader, each as a whole process, and its memory."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.photographs import least_cosine, write_jpegs
from benchmarks.timing import best_of, report
from couq_dist.data.loading import load_features

VIT, RESNET, TINY = "vit_small_patch16_224.dino", "resnet50.a1_in1k", "test_resnet.r160_in1k"


def extract_command(images: Path, scratch: Path, *options: str) -> list[str]:
    """With an empty feature store, so that nothing is known beforehand."""
    store, output = tempfile.mkdtemp(dir=scratch), str(scratch / "ours.parquet")
    command = [sys.executable, "-m", "couq_dist.cli.main", "extract", str(images)]
    return [*command, "--output", output, "--feature-store", store, "--device", "cpu", *options]


def timed(command: list[str]) -> tuple[float, float]:
    """Seconds on the clock, and of the processor."""

    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    seconds = best_of(lambda: subprocess.run(command, check=True, capture_output=True), 1)
    return seconds, used() - before


def limit_to_avx2(scratch: Path) -> None:
    """For the processes that this one starts from now on."""
    source, library = Path(__file__).with_name("avx2_only.c"), scratch / "avx2_only.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    os.environ["LD_PRELOAD"] = str(library)


def compare(images: Path, scratch: Path, backbone: str, precisions: Sequence[str]) -> None:
    saved = str(scratch / "peer.npy")
    by_timm = [sys.executable, "-m", "benchmarks.extraction_peer", str(images), backbone, saved]
    peer, peer_cpu = timed(by_timm)
    for precision in precisions:
        options = "--backbone", backbone, "--precision", precision
        seconds, cpu = timed(extract_command(images, scratch, *options))
        ours = load_features(scratch / "ours.parquet", store=scratch).vectors
        name = f"extract {len(ours):,} {images.name}, {backbone.split('_')[0]}, {precision}"
        cosine = least_cosine(ours, np.load(saved))
        report(name, seconds, peer, f"{peer_cpu / cpu:.2f}× in CPU time, cosine ≥ {cosine:.5f}")


def peak_memory(command: list[str]) -> tuple[float, float]:
    """The most megabytes held by a command with all its children, and by its own process."""
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as process:
        total = own = 0
        while process.poll() is None:
            with suppress(psutil.Error):
                held = [p.memory_full_info().pss for p in [process, *process.children(True)]]
                total, own = max(total, sum(held)), max(own, held[0])
            time.sleep(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return total / 1e6, own / 1e6


def memory(scratch: Path) -> None:
    for count in (5_000, 200_000):
        (images := scratch / f"{count}").mkdir()
        noise = np.random.default_rng(0)
        for index in range(count):
            (images / f"{index:06d}.ppm").write_bytes(b"P6 16 16 255 " + noise.bytes(768))
        began = time.perf_counter()
        options = "--backbone", TINY, "--image-size", "32"
        total, own = peak_memory(extract_command(images, scratch, *options))
        note = f"peak {total:,.0f} MB in all, {own:,.0f} MB in the driver"
        report(f"extract {count:,} images, tiny model", time.perf_counter() - began, note=note)


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--backbone", default=VIT)
    parser.add_argument("--images", type=Path, help="a folder of .jpg files, not generated ones")
    parser.add_argument("--count", type=int, default=5000, help="how many small images to generate")
    parser.add_argument("--avx2", action="store_true", help="as on a processor without AVX-512")
    precisions = ["float32", "bfloat16", "int8"]
    parser.add_argument("--precisions", nargs="+", choices=precisions, default=precisions)
    cases = ["small", "resnet", "photographs", "memory"]
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    options = parser.parse_args(arguments)

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if options.device == "cuda":
            from benchmarks import extraction_gpu

            extraction_gpu.run(scratch, options.backbone)
            return
        if options.avx2:
            limit_to_avx2(scratch)
        if (images := options.images) is None:
            write_jpegs(images := scratch / "64-pixel images", options.count, (64, 64))
        if "small" in options.only:
            compare(images, scratch, options.backbone, options.precisions)
        if "resnet" in options.only:
            compare(images, scratch, RESNET, ["float32"])
        if "photographs" in options.only:
            write_jpegs(large := scratch / "12-megapixel photos", options.count // 10, (4000, 3000))
            compare(large, scratch, options.backbone, ["float32"])
        if "memory" in options.only:
            memory(scratch)


if __name__ == "__main__":
    main(sys.argv[1:])
