"""`OpenWorldClassifier.adapt` on real batches: quiet weeks, a new camera and a rare class."""

import argparse
import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.calibration import Data, fitted, read, show
from benchmarks.shifts import SHIFTS, shifted
from couq_dist import OpenWorldClassifier
from couq_dist.deploy.labelling.interview import Interview, Transcript
from couq_dist.methods import resolve

BUDGET = 20
FITTED_A_CLASS = 100


class Deck:
    """Deals samples of each class, none twice until the class has run out."""

    def __init__(self, data: Data, seed: int) -> None:
        self.data, self.rng = data, np.random.default_rng(seed)
        self.classes = np.unique(data.labels)
        self._rows = {
            c: self.rng.permutation(np.flatnonzero(data.labels == c)) for c in self.classes
        }

    def deal(self, counts: dict[str, int], for_good: bool = False) -> Data:
        dealt = []
        for name, count in counts.items():
            rows = self._rows[name]
            dealt.append(rows[:count])
            self._rows[name] = rows[count:] if for_good else np.roll(rows, -count)
        return self.data.take(self.rng.permutation(np.concatenate(dealt)))


def one_class_rare(data: Data, seed: int) -> tuple[Deck, str, np.ndarray]:
    deck = Deck(data, seed)
    rare = deck.classes[seed % len(deck.classes)]
    return deck, rare, deck.classes[deck.classes != rare]


def joined(*parts: Data) -> Data:
    return Data(np.vstack([p.vectors for p in parts]), np.hstack([p.labels for p in parts]))


def accuracy(model, test: Data) -> float:
    predicted, classes = model.predict(test.vectors), np.unique(test.labels)
    return recall_score(test.labels, predicted, labels=classes, average="macro")


def adapt(model: OpenWorldClassifier, pool: Data, budget: int = BUDGET) -> OpenWorldClassifier:
    return model.adapt(pool.vectors, pool.labels.__getitem__, budget)


def regression(*parts: Data):
    peer = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced"))
    return peer.fit(*joined(*parts)[:2])


class Uncalibrated:
    """The estimator's learner alone. It predicts the same, and a week takes a tenth as long."""

    def __init__(self, train: Data, classes: np.ndarray, seed: int) -> None:
        self.classes, self.learner = classes, resolve("propagation").build(seed)
        self.learner.fit(train.vectors, np.searchsorted(classes, train.labels))

    def adapt(self, pool: Data) -> Data:
        """The samples that it asked about."""
        self.learner.begin_task(pool.vectors, BUDGET)
        asked = []
        while self.learner.in_task:
            asked.append(pool.take(self.learner.ask()))
            self.learner.tell(np.searchsorted(self.classes, asked[-1].labels))
        return joined(*asked)

    def predict(self, vectors: np.ndarray) -> np.ndarray:
        return self.classes[self.learner.predict(vectors)]


def weeks(data: Data, seed: int, count: int, recurring: int) -> dict[str, float]:
    """A first pool with 10 of a rare class, then `count` pools with `recurring` of it each."""
    deck, rare, old = one_class_rare(data, seed)
    train = deck.deal(dict.fromkeys(old, FITTED_A_CLASS), for_good=True)
    test = deck.deal(dict.fromkeys(old, 300), for_good=True)
    rare_test = deck.deal({rare: 300}, for_good=True)
    model, asked, figures = Uncalibrated(train, deck.classes, seed), [], {}
    at_first = accuracy(model, test)
    for week in range(count + 1):
        asked.append(
            model.adapt(deck.deal(dict.fromkeys(old, 80) | {rare: recurring if week else 10}))
        )
        if week in (0, count // 2, count):
            figures[f"rare class's recall, week {week}"] = accuracy(model, rare_test)
    peer = regression(train, *asked)
    return figures | {
        "old classes' accuracy, less the fit's": accuracy(model, test) - at_first,
        "old samples called rare": np.mean(model.predict(test.vectors) == rare),
        "regression, same answers: rare recall": accuracy(peer, rare_test),
        "regression: old accuracy, less the fit's": accuracy(peer, test) - at_first,
    }


def rare_counts(data: Data, seed: int) -> dict[str, float]:
    """The share of a pool that is given to a new class of 1%."""
    deck, rare, old = one_class_rare(data, seed)
    model = fitted(deck.deal(dict.fromkeys(old, FITTED_A_CLASS), for_good=True), seed=seed)
    pool = deck.deal(dict.fromkeys(old, round(1980 / len(old))) | {rare: 20})
    adapt(model, pool)
    return {
        "predicted": np.mean(model.predict(pool.vectors) == rare),
        "counted in the summary": model.model_.counts(pool.vectors).get(rare, 0) / len(pool.labels),
    }


def new_camera(old: Data, new: Data, seed: int, mixed: bool = False) -> dict[str, float]:
    """A pool of 60% of the new camera's samples, `mixed` with as many of the old one's, or not."""
    rng = np.random.default_rng(seed)
    old, new = (data.take(rng.permutation(len(data.labels))) for data in (old, new))
    size, cut = min(3 * len(old.labels) // 4, 10 * FITTED_A_CLASS), 3 * len(new.labels) // 5
    train, pool, test = old.take(slice(size)), new.take(slice(cut)), new.take(slice(cut, None))
    if mixed:
        pool = joined(pool, old.take(slice(size, size + cut)))
    model = fitted(train, seed=seed)
    at_first = accuracy(model, test)
    unlabelled, labelled = (adapt(copy.deepcopy(model), pool, budget) for budget in (0, BUDGET))
    drawn = pool.take(rng.permutation(len(pool.labels))[:BUDGET])
    return {
        "as fitted": at_first,
        "gained with a budget of 0": accuracy(unlabelled, test) - at_first,
        "with 20 labels": accuracy(labelled, test),
        "regression with 20 random labels": accuracy(regression(train, drawn), test),
        "false alarms as fitted": model.is_novel(test.vectors).mean(),
        "false alarms with 20 labels": labelled.is_novel(test.vectors).mean(),
    }


def cameras(folder: Path) -> dict[str, tuple[Data, Data]]:
    def column(table: str, name: str) -> np.ndarray:
        return pq.read_table(folder / f"{table}.vit_s16_dino.parquet", columns=[name])[0].to_numpy()

    office, is_webcam = read(folder, "office"), column("office", "domain") == "webcam"
    pairs = {"Office, shop to webcam": (office.take(~is_webcam), office.take(is_webcam))}
    eurosat, ids = read(folder, "eurosat"), column("eurosat", "id").astype(str)
    for shift in SHIFTS:
        new = shifted(folder / "eurosat-5k", shift)
        pairs[f"EuroSAT, {shift}"] = eurosat.take(~np.isin(ids, new.id)), Data(*new[:2])
    return pairs


def rare_class(data: Data, seed: int, pools: int) -> dict[str, float]:
    """How often 20 questions meet one of the 5 new samples among 1,000."""
    deck, rare, old = one_class_rare(data, seed)
    model = fitted(deck.deal(dict.fromkeys(old, FITTED_A_CLASS), for_good=True), seed=seed)
    hits = []
    for _ in range(pools):
        pool = deck.deal(dict.fromkeys(old, round(995 / len(old))) | {rare: 5})
        interview = Interview(model.model_, pool.vectors, Transcript(budget=BUDGET))
        while rows := interview.questions:
            interview.answer({row: str(pool.labels[row]) for row in rows})
        most_novel = np.argsort(-model.novelty(pool.vectors))[:BUDGET]
        asked = interview.transcript.answers.values()
        hits.append((rare in asked, rare in pool.labels[most_novel]))
    return dict(zip(("asked about", "among the 20 most novel"), np.mean(hits, 0), strict=True))


def main(options: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"), help="the tables' folder")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", choices=["quiet", "recurring", "camera", "rare"])
    arguments = parser.parse_args(options)
    seeds, only = arguments.first_seed + np.arange(20), arguments.only
    eurosat = read(arguments.data, "eurosat")
    if only in (None, "quiet"):
        show("25 quiet weeks", [weeks(eurosat, seed, 25, 0) for seed in seeds[:10]])
    if only in (None, "recurring"):
        show("10 weeks with 8 rare samples", [weeks(eurosat, seed, 10, 8) for seed in seeds[:10]])
        show("A class of 1%", [rare_counts(eurosat, seed) for seed in seeds[:10]])
    for title, pair in cameras(arguments.data).items() if only in (None, "camera") else ():
        show(title, [new_camera(*pair, seed) for seed in seeds[:3]])
        show(f"{title}, mixed", [new_camera(*pair, seeds[0], mixed=True)])
    if only in (None, "rare"):
        sets = {"EuroSAT": eurosat, "CIFAR-100 super": read(arguments.data, "cifar100")}
        for title, data in sets.items():
            show(f"A rare class of {title}", [rare_class(data, seed, 15) for seed in seeds])
