"""What the engine costs for each trial, in time and in the driver's memory, over 1,000 of them."""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil

from benchmarks.sweep import COUQ, seconds
from benchmarks.timing import report
from couq_dist.engine.sweep import sweep
from couq_dist.engine.watching import Watcher
from couq_dist.experiment.plan import PlannedTrial
from couq_dist.results.schemas import Row


class Samples(Watcher):
    """The clock and the driver's resident memory as each trial ends."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.megabytes: list[float] = []

    def finished(self, trial: PlannedTrial, row: Row) -> None:
        self.times.append(time.perf_counter())
        self.megabytes.append(psutil.Process().memory_info().rss / 1e6)


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    count = parser.parse_args(arguments).trials
    with tempfile.TemporaryDirectory() as folder:
        rng, labels = np.random.default_rng(0), np.arange(360) % 6
        vectors = rng.normal(size=(6, 16))[labels] + rng.normal(size=(360, 16))
        np.savez(table := Path(folder, "blobs.npz"), embedding=vectors, label=labels)
        config = {
            "output": (output := Path(folder, "run")),
            "datasets": [{"name": "blobs", "path": table, "initial_classes": 2, "increment": 2}],
            "methods": ["dfm"],
            "seeds": [*range(count)],
            "device": "cpu",
        }
        samples, began = Samples(), time.perf_counter()
        results = sweep(config, progress=False, watchers=[samples])
        elapsed = time.perf_counter() - began
        rows = results.where(status="done").rows()
        if len(rows) != count:
            sys.exit(f"Only {len(rows)} of {count} trials are done.")

        report(f"{count:,} tiny trials, Ray's start included", elapsed)
        cores = len(psutil.Process().cpu_affinity())
        idle = elapsed * cores - sum(row["seconds"] for row in rows)
        report("overhead a trial, in seconds of one core", idle / count, note=f"{cores} cores")
        tenth, times, memory = count // 10, samples.times, samples.megabytes
        report(
            "the clock's time a trial, in the second tenth",
            (times[2 * tenth] - times[tenth]) / tenth,
        )
        report("and in the last tenth", (times[-1] - times[-1 - tenth]) / tenth)
        marks = ", ".join(f"{memory[n - 1]:.0f} MB at {n}" for n in (tenth, count // 2, count))
        print(f"the driver's memory: {marks}")
        report("couq results", seconds(*COUQ, "results", output, repeats=3))


if __name__ == "__main__":
    main(sys.argv[1:])
