"""Deployment on EuroSAT's embeddings: the adapted model's quality."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from couq_dist.data.loading import load_features
from couq_dist.deploy.estimator import OpenWorldClassifier

BUDGET = 40
TABLE = Path(__file__).parents[1] / "data" / "eurosat.vit_s16_dino.parquet"


def filmed(vectors: np.ndarray, rows: np.ndarray, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """As many samples, but `frames` of each scene: their features, and their scenes' rows.

    Frames lie about as far apart as an image's embeddings do when it moves by a pixel or two.
    """
    if frames == 1:
        return vectors[rows], rows
    scenes = np.repeat(rows[: len(rows) // frames], frames)
    ends = np.random.default_rng(0).choice(rows, (2, len(scenes)))
    return vectors[scenes] + 0.12 * (vectors[ends[0]] - vectors[ends[1]]), scenes


def measure(vectors: np.ndarray, labels: np.ndarray, seed: int, frames: int = 1) -> dict[str, Any]:
    """Fit on 6 classes; adapt to a pool of all 10, and to one that lacks a class."""
    rng = np.random.default_rng(seed)
    classes = rng.permutation(np.unique(labels))
    test, train, spare = np.split(rng.permutation(len(labels)), [6000, 13000])
    train = train[np.isin(labels[train], classes[:6])]

    def adapted(pool: np.ndarray) -> OpenWorldClassifier:
        samples, rows = filmed(vectors, train, frames)
        model = OpenWorldClassifier(random_state=seed).fit(samples, labels[rows])
        if len(pool):
            samples, rows = filmed(vectors, pool, frames)
            model.adapt(samples, labels[rows].__getitem__, budget=BUDGET)
        return model

    def detection(pool: np.ndarray, known: np.ndarray) -> dict[str, float]:
        flagged = adapted(pool).is_novel(vectors[test])
        is_known = np.isin(labels[test], known)
        false_alarms = flagged[is_known].mean()
        # The peer searches every sample that the learner has seen, labelled or not.
        scenes = [*train[: len(train) // frames], *pool[: len(pool) // frames]]
        seen = NearestNeighbors(n_neighbors=1, metric="cosine").fit(vectors[scenes])
        distances = seen.kneighbors(vectors[test])[0][:, 0]
        peer = distances[~is_known] > np.quantile(distances[is_known], 1 - false_alarms)
        return {
            "false alarms": false_alarms,
            "caught": flagged[~is_known].mean(),
            "peer": peer.mean(),
        }

    return {
        "accuracy": adapted(spare[:12000]).score(vectors[test], labels[test]),
        "before": detection(spare[:0], classes[:6]),
        "after": detection(spare[labels[spare] != classes[9]][:12000], classes[:9]),
    }


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", default=str(TABLE), help="EuroSAT's 27,000 embeddings")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--frames", type=int, default=1, help="near copies of each")
    options = parser.parse_args(arguments)
    for seed in options.seeds:
        features = load_features(options.table)
        measured = measure(features.vectors, np.array(features.labels), seed, options.frames)
        print(f"seed {seed}: accuracy {measured['accuracy']:.1%}", flush=True)
        for when in ("before", "after"):
            print(f"  {when}:", ", ".join(f"{k} {rate:.1%}" for k, rate in measured[when].items()))


if __name__ == "__main__":
    main(sys.argv[1:])
