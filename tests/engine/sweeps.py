"""Tiny sweeps, and ways to look at them."""

import json
import shutil
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

OWN_METHOD = "nearest_mean:NearestMean"
TASKS = 4


def blobs():
    """Eight classes that overlap enough for every choice of a learner to show in its scores."""
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(8), 120)
    vectors = rng.normal(size=(8, 16))[labels] + 1.2 * rng.normal(size=(len(labels), 16))
    return vectors.astype(np.float32), labels


def write_table(path, vectors, labels, **more):
    ids = [f"sample-{row}" for row in range(len(labels))]
    columns = {"id": ids, "label": [f"class-{n}" for n in labels], "embedding": list(vectors)}
    pq.write_table(pa.table(columns | more), path)


def own_method(folder, **settings):
    return {"name": OWN_METHOD, "journal": str(folder), **settings}


def write_config(folder, dataset=None, **fields):
    """A config beside its table and a user's own method, which it runs unless told otherwise."""
    if not (folder / "blobs.parquet").exists():
        write_table(folder / "blobs.parquet", *blobs())
        shutil.copytree(Path(__file__).parent / "own_method", folder, dirs_exist_ok=True)
    plain = {"name": "blobs", "path": "blobs.parquet", "initial_classes": 2, "increment": 2}
    config = {
        "output": str(folder / "run"),
        "feature_store": str(folder / "features"),
        "datasets": [plain | (dataset or {})],
        "methods": [own_method(folder)],
        "budgets": [0.25],
        "device": "cpu",
        **fields,
    }
    (folder / "sweep.yaml").write_text(yaml.safe_dump(config))
    return folder / "sweep.yaml"


def journal(folder):
    file = folder / "tasks.jsonl"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def tasks_begun(folder):
    return sorted((entry["seed"], entry["task"]) for entry in journal(folder))


def untimed(rows):
    return [{name: value for name, value in row.items() if name != "seconds"} for row in rows]


def outcome(store):
    """All that a run has stored, but for its timings."""
    return {level: untimed(store.rows(level)) for level in ("trials", "tasks", "iterations")}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
