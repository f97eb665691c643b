"""The sweep that the clusters run, and its results as they are stored."""

from couq_dist import Results

# Patterns of keys in S3.
IMAGE = r"\.png$"
RESULT = r"\.done\.parquet$"

CONFIG = """
name: textures
datasets:
  - {name: textures, path: "s3://couq/my images", initial_classes: 2, increment: 2}
backbones:
  - {name: test_resnet, weights: "s3://couq/weights.safetensors", image_size: 32}
methods:
  - mine:Patient
  - {name: couq, head: kernel, iterations: 3}
  - dfm
budgets: [0.2]
seeds: [0, 1, 2]
"""
METHOD = """
import os
import time
from pathlib import Path

import couq_dist
from couq_dist.methods.dfm import IncDfm


class Patient(IncDfm):
    def learn_task(self, pool, budget):
        (Path.home() / "seen").write_text(f"{couq_dist.__file__} {os.environ.get('GREETING')}")
        while self.seed == 0 and (Path.home() / "hold").exists():
            (Path.home() / "waiting").touch()
            time.sleep(0.1)
        return super().learn_task(pool, budget)
"""


def give_sweep(host):
    """Nine trials. The first waits, after task 0, on any node that has the file `hold`."""
    (host.folder / "sweep.yaml").write_text(CONFIG)
    (host.folder / "env.yaml").write_text("env_vars: {GREETING: hello}")
    (host.folder / "mine.py").write_text(METHOD)


def stored_rows(s3, output, level="trials"):
    return Results(s3.uri(output.removeprefix("s3://couq/"))).rows(level)


def outcomes(s3, output):
    """Every row of every level, less the time that it took."""
    run = Results(s3.uri(output.removeprefix("s3://couq/")))
    _, found = run.snapshot(["tasks", "iterations", "classes"])
    return {level: [row | {"seconds": None} for row in rows] for level, rows in found.items()}
