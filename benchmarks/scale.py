"""Whole trials on 100,000 and 1,000,000 samples, and on 1,000 classes; on a GPU beside its host."""

import argparse
import resource
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.synthetic import embeddings
from benchmarks.timing import best_of, report
from couq_dist.compute.backend import Array, Backend, Device
from couq_dist.experiment.stream import Protocol, Stream
from couq_dist.experiment.trial import Trial
from couq_dist.methods import resolve

SIZES = {"small": (100_000, 100), "large": (1_000_000, 100), "classes": (200_000, 1000)}


def _trial(name: str, features: Array, labels: Array, device: Device) -> Trial:
    classes = int(labels.max()) + 1
    stream = Stream(labels, Protocol(initial_classes=classes // 2, increment=classes // 10), 0)
    return Trial(features, stream, resolve(name), 0.0125, Backend(device))


def measure(name: str, count: int, classes: int, device: Device) -> tuple[float, str]:
    """Seconds from features in the host's memory to the last result."""
    _trial(name, *embeddings(10_000, 384, 10), device).run()  # imports, and a GPU's kernels
    features, labels = embeddings(count, 384, classes)
    done = []
    seconds = best_of(
        lambda: done.append(_trial(name, features, labels, device).run()),
        repeats=2 if device == "cuda" else 1,
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return seconds, f"{device}: {done[0].auroc:.3f} / {done[0].accuracy:.3f}, {peak:.1f} GiB"


def _measure_apart(*arguments: object) -> tuple[float, str]:
    """In a process of its own, whose peak memory is this trial's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--sizes", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("--methods", nargs="+", default=["couq", "propagation"])
    options = parser.parse_args(arguments)
    for name in options.methods:
        for count, classes in map(SIZES.get, options.sizes):
            title = f"{name}, {count:,} × 384 in {classes} classes"
            seconds, note = _measure_apart(name, count, classes, "cpu")
            if options.device == "cpu":
                report(title, seconds, note=note)
            else:
                ours, our_note = _measure_apart(name, count, classes, "cuda")
                report(title, ours, seconds, f"{our_note}; {note}")
