"""Writes the archive of files that a release stores, with what that release reads from them.

Run it with the release importable: python tests/released/write_files.py FOLDER ARCHIVE.zip
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import couq_dist

BACKBONE = {"name": "test_resnet.r160_in1k", "image_size": 32}
SMALL = {"hidden": 16, "steps": 200}
MODELS = {
    "propagation": {},
    "couq": SMALL,
    "couq_unsupervised": SMALL,
    "incdfm": {},
    "gbcl": SMALL,
    "ccic": SMALL,
    "er_margin": SMALL,
}
CLASSES = ["ash", "beech", "cedar", "elm", "fir", "oak"]


def write_table(name, classes, each, seed):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(classes), each))
    centres = np.random.default_rng(0).normal(size=(len(CLASSES), 16))
    vectors = (centres[codes] + 0.4 * rng.normal(size=(len(codes), 16))).astype(np.float32)
    ids, labels = [f"{name}/{row}" for row in range(len(codes))], np.array(CLASSES)[codes]
    np.savez(f"{name}.npz", embedding=vectors, id=ids, label=labels)
    rows = [f"{id},{label}\n" for id, label in zip(ids, labels, strict=True)]
    Path(f"{name}.csv").write_text("".join(["id,label\n", *rows]))
    return dict(zip(ids, labels, strict=True))


def write_model(method, truth):
    """Two versions, and an adaptation that waits after its first round."""
    model = Path("models", method)
    couq_dist.fit("known.npz", model, method=method, settings=MODELS[method])
    predictions = [couq_dist.predict("test.npz", model)]
    couq_dist.adapt("first.npz", model, 10, labels="first.csv")
    predictions.append(couq_dist.predict("test.npz", model))
    if method not in ("propagation", "couq"):
        return {"predictions": predictions}
    labels = Path("models", f"{method}.csv")
    labels.write_text("id,label\n")
    asked = couq_dist.adapt("second.npz", model, 12, labels=labels).ids
    labels.write_text("".join(["id,label\n", *(f"{id},{truth[id]}\n" for id in asked)]))
    waiting = couq_dist.adapt("second.npz", model, 12, labels=labels)
    return {"predictions": predictions, "answered": asked, "open": waiting.ids}


def write_features():
    for row, pixels in enumerate(np.random.default_rng(0).integers(256, size=(6, 8, 8, 3))):
        Path("images", CLASSES[row % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(f"images/{CLASSES[row % 2]}/{row}.png")
    Path("images/ash/empty.png").touch()
    backbone = couq_dist.Backbone(**BACKBONE)
    couq_dist.extract("images", "extracted.parquet", backbone, store="features")
    features = couq_dist.load_features("images", backbone, store="features")
    return {"ids": features.ids, "vectors": features.vectors.tolist()}


def write_run():
    write_table("stream", 6, 40, seed=5)
    dataset = {"name": "trees", "path": "stream.npz", "initial_classes": 2, "increment": 2}
    methods = ["propagation", {"name": "couq", **SMALL}, "dfm"]
    config = {"datasets": [dataset], "methods": methods, "budgets": 0.3, "seeds": [0, 1]}
    results = couq_dist.sweep(config, output="run")
    return {level: results.rows(level) for level in ("trials", "tasks", "iterations")}


if __name__ == "__main__":
    folder, archive = (Path(argument).absolute() for argument in sys.argv[1:])
    folder.mkdir()
    os.chdir(folder)
    write_table("known", 3, 60, seed=1)
    write_table("first", 4, 25, seed=2)
    write_table("test", 6, 8, seed=4)
    truth = write_table("second", 5, 25, seed=3)
    expected = {
        "models": {method: write_model(method, truth) for method in MODELS},
        "features": write_features(),
        "run": write_run(),
    }
    Path("expected.json").write_text(json.dumps(expected))
    shutil.make_archive(str(archive.with_suffix("")), "zip", folder)
