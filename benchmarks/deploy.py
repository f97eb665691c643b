"""Deployment on EuroSAT's embeddings: the waits at the page, and the adapted model's quality."""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import requests
from PIL import Image
from sklearn.neighbors import NearestNeighbors

import couq_dist
from benchmarks.timing import report
from couq_dist.data.loading import load_features
from couq_dist.deploy.estimator import OpenWorldClassifier
from couq_dist.deploy.inputs import Input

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


def prepare(table: str, size: int, folder: Path) -> dict[str, str]:
    """A model of the first 60% of the classes, and a pool of all. Returns the pool's labels."""
    features, rng = load_features(table), np.random.default_rng(0)
    labels = np.array(features.labels)
    classes = np.unique(labels)
    pool, known = np.split(rng.permutation(len(labels)), [size])
    known = known[np.isin(labels[known], classes[: round(0.6 * len(classes))])]
    ids = [f"{row}.jpg" for row in pool]
    np.savez(folder / "known.npz", embedding=features.vectors[known], label=labels[known])
    np.savez(folder / "pool.npz", embedding=features.vectors[pool], id=ids)
    couq_dist.fit(folder / "known.npz", folder / "model")
    (folder / "images").mkdir()
    Image.fromarray(rng.integers(256, size=(480, 640, 3), dtype=np.uint8)).save(folder / "any.jpg")
    for id in ids:
        (folder / "images" / id).hardlink_to(folder / "any.jpg")
    return dict(zip(ids, labels[pool].tolist(), strict=True))


def label(folder: Path, truth: dict[str, str]) -> tuple[float, list[float], float]:
    """Seconds to the first question, from each answer to the next, and to the summary.

    Over HTTP, with the question's image and its neighbours' fetched.
    """
    session = requests.Session()
    session.trust_env = False
    address: Future[str] = Future()
    pool = Input(folder / "pool.npz", images=folder / "images")
    with ThreadPoolExecutor(1) as server:
        began = time.perf_counter()
        run = server.submit(
            couq_dist.adapt, pool, folder / "model", BUDGET, announce=address.set_result
        )
        url = wait([address, run], return_when=FIRST_COMPLETED).done.pop().result()
        state, waits = session.get(f"{url}state").json(), []
        while question := state["question"]:
            for sample in (question, *question["neighbours"]):
                session.get(url + sample["image"]).raise_for_status()
            waits.append(time.perf_counter() - began)
            move = {"turn": state["turn"], "row": question["row"], "name": truth[question["id"]]}
            began = time.perf_counter()
            state = session.post(f"{url}answer", json={**move, "confirmed": True}).json()
        session.post(f"{url}finish").raise_for_status()
        return waits[0], waits[1:], time.perf_counter() - began


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", default=str(TABLE), help="EuroSAT's 27,000 embeddings")
    parser.add_argument("--pools", type=int, nargs="*", default=[2_000, 20_000])
    parser.add_argument("--seeds", type=int, nargs="*", default=[], help="measure quality too")
    parser.add_argument("--frames", type=int, default=1, help="near copies of each, for --seeds")
    options = parser.parse_args(arguments)
    for size in options.pools:
        with tempfile.TemporaryDirectory() as folder:
            first, waits, last = label(Path(folder), prepare(options.table, size, Path(folder)))
        report(f"pool of {size:,}: to the first question", first)
        report(f"pool of {size:,}: to the next question, median", median(waits))
        report(f"pool of {size:,}: to the next round, longest", max(waits), note="limit 1 s")
        report(f"pool of {size:,}: from Finish to the summary", last)
    for seed in options.seeds:
        features = load_features(options.table)
        measured = measure(features.vectors, np.array(features.labels), seed, options.frames)
        print(f"seed {seed}: accuracy {measured['accuracy']:.1%}", flush=True)
        for when in ("before", "after"):
            print(f"  {when}:", ", ".join(f"{k} {rate:.1%}" for k, rate in measured[when].items()))


if __name__ == "__main__":
    main(sys.argv[1:])
