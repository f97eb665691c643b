import csv
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import couq_dist
from couq_dist.cli.main import main

KNOWN = ["Forest", "Sea Lake", "Pasture"]
NEW = ["River", "Highway"]


@pytest.fixture(scope="session")
def blobs():
    """Draws features and labels of well-separated classes, the same centres every time."""

    def draw(names, per_class, seed):
        labels = np.random.default_rng(seed).permutation(np.repeat(names, per_class))
        centre = {n: np.random.default_rng(list(str(n).encode())).normal(size=32) for n in names}
        noise = np.random.default_rng([seed, 1]).normal(scale=0.3, size=(len(labels), 32))
        return (np.array([centre[label] for label in labels]) + noise).astype(np.float32), labels

    return draw


@dataclass
class Field:
    """A fitted model, a pool with new classes, and the pool's true labels by id."""

    folder: Path
    model: Path
    pool: Path
    truth: dict

    def label_file(self, labels=None, name="labels.csv"):
        with (self.folder / name).open("w", newline="", encoding="utf-8") as file:
            rows = (self.truth if labels is None else labels).items()
            csv.writer(file).writerows([("id", "label"), *rows])
        return self.folder / name

    def adapt(self, labels=None, budget=12, **options):
        file = labels if isinstance(labels, Path) else self.label_file(labels)
        return couq_dist.adapt(self.pool, self.model, budget, labels=file, **options)

    def predictions(self):
        return couq_dist.predict(self.pool, self.model)

    def accuracy(self):
        return np.mean([row["label"] == self.truth[row["id"]] for row in self.predictions()])

    def answers(self, version=2):
        with (self.model / f"versions/{version}/answers.csv").open(encoding="utf-8") as file:
            return {row["id"]: row["label"] for row in csv.DictReader(file)}


@pytest.fixture
def make_field(tmp_path_factory, blobs):
    def make(known=KNOWN, new=NEW, id_pattern="pool/{}.jpg", **options):
        folder = tmp_path_factory.mktemp("field")
        vectors, labels = blobs(known, 60, seed=0)
        np.savez(folder / "known.npz", embedding=vectors, label=labels)
        vectors, labels = blobs([*known, *new], 40, seed=1)
        ids = [id_pattern.format(row) for row in range(len(labels))]
        np.savez(folder / "pool.npz", embedding=vectors, id=ids)
        couq_dist.fit(folder / "known.npz", folder / "model", **options)
        truth = dict(zip(ids, labels.tolist(), strict=True))
        return Field(folder, folder / "model", folder / "pool.npz", truth)

    return make


@pytest.fixture
def field(make_field):
    return make_field()


@pytest.fixture
def couq(monkeypatch, capsys):
    """Runs the command in this process, and gives its exit status, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["couq", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run
