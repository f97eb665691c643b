"""The Python examples of the docs run as they are written, and so do those of the release."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import couq_dist
from tests.engine.sweeps import blobs, write_table

ROOT = Path(__file__).parents[1]
NEEDS_A_CLUSTER = re.compile(r"Cluster\(|from ray import serve")  # tests with one run those


def examples(page):
    found = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    return [source for source in found if not NEEDS_A_CLUSTER.search(source)]


PAGES = [
    page
    for pattern in ("README.md", "docs/*.md", "tests/released/docs/*.md")
    for page in sorted(ROOT.glob(pattern))
    if examples(page)
]


def write_images(folder, colours, each, seed):
    rng, names = np.random.default_rng(seed), {}
    for colour in colours:
        for number in range(each):
            names[f"{colour}/{number}.png"] = colour
            pixels = np.asarray(Image.new("RGB", (16, 16), colour)) + rng.normal(0, 30, (16, 16, 3))
            (folder / colour).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / [*names][-1])
    return names


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """The files that the examples speak of."""
    folder = tmp_path_factory.mktemp("docs")
    write_images(folder / "labelled", ["red", "green"], 4, seed=0)
    truth = write_images(folder / "unlabelled", ["red", "green", "blue"], 2, seed=1)
    for name in ("photos", "more"):
        shutil.copytree(folder / "unlabelled", folder / name)
    rows = [f"{id},{label}\n" for id, label in truth.items()]
    (folder / "labels.csv").write_text("".join(["id,label\n", *rows]))
    write_table(folder / "embeddings.parquet", *blobs())
    config = {
        "datasets": {
            "name": "eurosat",
            "path": "embeddings.parquet",
            "initial_classes": 4,
            "increment": 2,
        },
        "methods": [{"name": name, "head": "kernel"} for name in ("couq", "random")],
        "budgets": 0.25,
        "seeds": [0, 1],
    }
    (folder / "my.yaml").write_text(yaml.safe_dump(config))
    couq_dist.sweep(folder / "my.yaml", output=folder / "runs/eurosat", progress=False)
    shutil.copytree(folder / "runs/eurosat", folder / "runs/my")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_of_a_page_run(page, prepared, tmp_path, monkeypatch):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    vectors, labels = blobs()
    names, is_known = labels.astype(str), (labels < 6) & (np.arange(len(labels)) % 2 == 0)
    namespace = {
        "features": vectors[is_known],
        "labels": names[is_known],
        "pool": vectors[~is_known],
        "input": lambda prompt: str(names[~is_known][int(re.search(r"\d+", prompt)[0])]),
    }
    for number, source in enumerate(examples(page)):
        named = re.match(r"# (\w+\.py)\n", source)
        file = tmp_path / (named[1] if named else f"example_{number}.py")
        file.write_text(source, encoding="utf-8")
        namespace = runpy.run_path(str(file), namespace)
