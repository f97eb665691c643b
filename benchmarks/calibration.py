"""A deployed model's false alarms and confidence on real embeddings, beside simple peers."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from couq_dist import OpenWorldClassifier

BUDGET = 40
SETS = {
    "EuroSAT": ("eurosat", "label"),
    "CIFAR-100 super": ("cifar100", "label"),
    "CIFAR-100 fine": ("cifar100", "fine_label"),
}


class Data(NamedTuple):
    vectors: np.ndarray
    labels: np.ndarray
    tracks: np.ndarray | None = None

    def take(self, rows) -> "Data":
        return Data(*(None if column is None else column[rows] for column in self))


def read(folder: Path, name: str, label: str = "label") -> Data:
    table = pq.read_table(folder / f"{name}.vit_s16_dino.parquet")
    vectors = table["embedding"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
    tracks = np.array(table["track"].to_pylist()) if "track" in table.column_names else None
    return Data(vectors.astype(np.float32), np.array(table[label].to_pylist()), tracks)


def fitted(train: Data, pool: Data | None = None, seed: int = 0) -> OpenWorldClassifier:
    model = OpenWorldClassifier(random_state=seed)
    model.fit(train.vectors, train.labels, groups=train.tracks)
    if pool:
        model.adapt(pool.vectors, pool.labels.__getitem__, BUDGET, groups=pool.tracks)
    return model


def false_alarms(model: OpenWorldClassifier, test: Data) -> float:
    return model.is_novel(test.vectors[np.isin(test.labels, model.classes_)]).mean()


def peer_false_alarms(train: Data, test: Data) -> float:
    """The distance to the nearest sample, with its threshold by leaving one out."""
    search = NearestNeighbors(n_neighbors=1, metric="cosine").fit(train.vectors)
    threshold = np.quantile(search.kneighbors()[0], 0.95)
    return np.mean(search.kneighbors(test.vectors)[0] > threshold)


def start_and_pool(data: Data, seed: int) -> tuple[Data, Data]:
    """Two thirds of the tracks or samples of two thirds of the classes, and all the rest."""
    rng, classes = np.random.default_rng(seed), np.unique(data.labels)
    units = np.arange(len(data.labels)) if data.tracks is None else data.tracks
    is_early = np.isin(units, rng.permutation(np.unique(units))[: 2 * len(set(units)) // 3])
    is_start = is_early & np.isin(data.labels, rng.permutation(classes)[: 2 * len(classes) // 3])
    return data.take(is_start), data.take(~is_start if data.tracks is not None else ~is_early)


def on_video(signs: Data, seed: int, validation: bool = False) -> dict[str, float]:
    is_test = signs.tracks == None  # noqa: E711 (the test split names no tracks)
    train, test = signs.take(~is_test), signs.take(is_test)
    if validation:
        tracks = np.random.default_rng(seed).permutation(np.unique(train.tracks))
        is_test = np.isin(train.tracks, tracks[: len(tracks) // 5])
        train, test = train.take(~is_test), train.take(is_test)
    figures, parts = {}, start_and_pool(train, seed)
    for hint, hidden in (("no hint", {"tracks": None}), ("tracks named", {})):
        figures[hint] = false_alarms(fitted(train._replace(**hidden), seed=seed), test)
        adapted = fitted(*(part._replace(**hidden) for part in parts), seed)
        figures[f"{hint}, adapted"] = false_alarms(adapted, test)
    return figures | {"nearest neighbour": peer_false_alarms(train, test)}


def on_independent(data: Data, size: int, seed: int) -> dict[str, float]:
    rows = np.random.default_rng(seed).permutation(len(data.labels))
    train, test = data.take(rows[:size]), data.take(rows[-5000:])
    return {
        "fitted": false_alarms(fitted(train, seed=seed), test),
        "nearest neighbour": peer_false_alarms(train, test),
    }


def calibration_error(confidence: np.ndarray, is_right: np.ndarray, bins: int = 15) -> float:
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return np.abs(np.bincount(places, confidence - is_right)).sum() / len(confidence)


def judged(model, test: Data) -> tuple[float, float]:
    """The calibration error and the log loss, on the classes that the model knows."""
    test = test.take(np.isin(test.labels, model.classes_))
    probabilities = model.predict_proba(test.vectors)
    is_right = model.classes_[probabilities.argmax(axis=1)] == test.labels
    loss = log_loss(test.labels, probabilities, labels=model.classes_)
    return calibration_error(probabilities.max(axis=1), is_right), loss


def regression_on_the_same_labels(start: Data, answered: Data):
    """Too few are of the new classes to tune on."""
    regression = LogisticRegression(C=0.03, class_weight="balanced", max_iter=300, tol=1e-3)
    vectors, labels = (np.concatenate(pair) for pair in zip(start[:2], answered[:2], strict=True))
    return make_pipeline(StandardScaler(), regression).fit(vectors, labels)


def tuned_regression(train: Data):
    def fit(strength: float, rows):
        regression = LogisticRegression(C=strength, max_iter=300, tol=1e-3)
        return make_pipeline(StandardScaler(), regression).fit(*train.take(rows)[:2])

    rows, held_out = train_test_split(np.arange(len(train.labels)), random_state=0)
    best = min((3e-3, 1e-2, 3e-2, 0.1), key=lambda c: judged(fit(c, rows), train.take(held_out))[1])
    return fit(best, slice(None))


def confidence(data: Data, seed: int, peer: bool = True) -> dict[str, float]:
    """Half of the samples are for fitting and adapting, and the others for testing."""
    rows = np.random.default_rng(seed).permutation(len(data.labels))
    train, test = (data.take(half) for half in np.array_split(rows, 2))
    start, pool = start_and_pool(train, seed)
    adapted = fitted(start, pool, seed)
    models = {"fitted": fitted(train, seed=seed), "adapted": adapted}
    if peer:
        models["regression, every label"] = tuned_regression(train)
        answered = pool.take(adapted.queries_)
        models["regression, same labels"] = regression_on_the_same_labels(start, answered)
    figures = {"adapted: false alarms": false_alarms(adapted, test)}
    for name, model in models.items():
        figures[f"{name}: calibration error"], figures[f"{name}: log loss"] = judged(model, test)
    return figures


def show(title: str, runs: Sequence[dict[str, float]]) -> None:
    print(title, flush=True)
    for name in runs[0]:
        values = np.array([run[name] for run in runs])
        scale, digits = (1, 3) if "loss" in name else (100, 1)
        mean, least, most = (f"{scale * f(values):.{digits}f}" for f in (np.mean, np.min, np.max))
        print(f"  {name:44}{mean:>7}   ({least} to {most})")


def main(options: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"), help="the tables' folder")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3))
    parser.add_argument("--validation", action="store_true", help="spare the signs' test split")
    parser.add_argument("--only", choices=["video", "independent", "confidence"])
    arguments = parser.parse_args(options)
    seeds, only = arguments.seeds, arguments.only
    if only in (None, "video"):
        signs = read(arguments.data, "signs")
        show("False alarms on video", [on_video(signs, s, arguments.validation) for s in seeds])
    for title, table in SETS.items():
        data = read(arguments.data, *table)
        for size in (500, 3000) if only in (None, "independent") else ():
            show(f"False alarms, {size} of {title}", [on_independent(data, size, s) for s in seeds])
        if only in (None, "confidence"):
            show(f"Confidence on {title}", [confidence(data, seed) for seed in seeds])
