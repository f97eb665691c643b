"""What a model's changes cost in accuracy on EuroSAT, and how well `fit` finds wrong labels."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import couq_dist

TABLE = Path(__file__).parents[2] / "shared" / "data" / "eurosat.vit_s16_dino.parquet"
PLANTED, BUDGET = 50, 40


class Draw:
    """`each` samples a class to learn from, 4,000 to test on and a pool of 2,000."""

    def __init__(self, table: pd.DataFrame, each: int, seed: int, method: str) -> None:
        self.rng, self.method = np.random.default_rng(seed), method
        shuffled = table.sample(frac=1, random_state=seed).reset_index(drop=True)
        self.test, self.pool = shuffled[:4000], shuffled[4000:6000]
        self.train = shuffled[6000:].groupby("label").head(each)
        self.unused = shuffled.drop(self.train.index)
        self.classes = self.rng.permutation(sorted(set(table.label))).tolist()

    def fitted(self, train: pd.DataFrame, model: Path) -> Path:
        couq_dist.fit(train, model, method=self.method)
        return model

    def accuracy(self, model: Path, names: dict[str, str] | None = None) -> float:
        return 100 * couq_dist.evaluate(self.test.replace({"label": names or {}}), model).accuracy


def added(draw: Draw, folder: Path) -> dict[str, float]:
    """Half the samples of six classes first, and the rest in two parts."""
    first = draw.train[draw.train.label.isin(draw.classes[:6])][::2]
    model, rest = draw.fitted(first, folder / "parts"), draw.train.drop(first.index)
    is_second = rest.label.isin(draw.classes[:8])
    for part in (rest[is_second], rest[~is_second]):
        couq_dist.add(part, model)
    at_once = draw.fitted(draw.train, folder / "whole")
    return {"add": draw.accuracy(model), "one fit": draw.accuracy(at_once)}


def merged(draw: Draw, folder: Path) -> dict[str, float]:
    names = {draw.classes[0]: draw.classes[1], "AnnualCrop": "PermanentCrop"}
    names = {old: new for old, new in names.items() if new not in names}
    couq_dist.change_classes(model := draw.fitted(draw.train, folder / "merged"), names)
    at_once = draw.fitted(draw.train.replace({"label": names}), folder / "whole")
    return {"merge": draw.accuracy(model, names), "one fit": draw.accuracy(at_once, names)}


def suspected(draw: Draw, folder: Path, peer: bool = True) -> dict[str, float]:
    """How many of the planted labels are among as many suspects."""
    classes, codes = np.unique(draw.train.label, return_inverse=True)
    planted = draw.rng.choice(len(codes), PLANTED, replace=False)
    codes[planted] = (codes[planted] + draw.rng.integers(1, len(classes), PLANTED)) % len(classes)
    fitted = couq_dist.fit(draw.train.assign(label=classes[codes]), folder, method=draw.method)
    ours = {suspect.id for suspect in fitted.suspects[:PLANTED]} & set(draw.train.id.iloc[planted])
    if not peer:
        return {"fit": len(ours)}
    vectors, found = StandardScaler().fit_transform(np.stack(draw.train.embedding)), []
    for strength in (0.001, 0.01, 0.1):  # the peer is given the best of these
        regression = LogisticRegression(C=strength, max_iter=300)
        own = cross_val_predict(regression, vectors, codes, method="predict_proba")
        ranked = np.argsort(own[np.arange(len(codes)), codes])
        found.append(np.isin(ranked[:PLANTED], planted).sum())
    # What is left when the other labels are right and four times as many: the data's own limit.
    clean = make_pipeline(StandardScaler(), LogisticRegression(C=0.03, max_iter=300, tol=1e-3))
    clean.fit(np.stack(draw.unused.embedding), draw.unused.label)
    own = clean.predict_proba(np.stack(draw.train.embedding))[np.arange(len(codes)), codes]
    return {
        "fit": len(ours),
        "logistic regression": max(found),
        "regression on all other rows": np.isin(np.argsort(own)[:PLANTED], planted).sum(),
    }


def in_rounds(draw: Draw, folder: Path) -> dict[str, float]:
    """Accuracy after four new classes, when the answers come in fewer rounds."""
    model = draw.fitted(draw.train[draw.train.label.isin(draw.classes[:6])], folder / "model")
    pool, file, figures = draw.pool.drop(columns="label"), folder / "labels.csv", {}
    for rounds in (1, 2, None):
        asked, waits = [], 0
        while True:
            draw.pool[draw.pool.id.isin(asked)].to_csv(file, columns=["id", "label"], index=False)
            outcome = couq_dist.adapt(pool, model, BUDGET, labels=file, rounds=rounds)
            if not isinstance(outcome, couq_dist.Waiting):
                break
            asked, waits = asked + outcome.ids, waits + 1
        figures[f"{waits} rounds"] = draw.accuracy(model)
        couq_dist.restore(model)
    return figures


CHECKS: dict[str, Callable[[Draw, Path], dict[str, float]]] = {
    check.__name__: check for check in (added, merged, suspected, in_rounds)
}


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", default=str(TABLE), help="embeddings with ids and labels")
    parser.add_argument("--checks", nargs="*", choices=list(CHECKS), default=list(CHECKS))
    parser.add_argument("--method", default="propagation")
    parser.add_argument("--each", type=int, default=500, help="labelled samples a class")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    options = parser.parse_args(arguments)
    table = pd.read_parquet(options.table)
    for name in options.checks:
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as folder:
                draw = Draw(table, options.each, seed, options.method)
                figures = CHECKS[name](draw, Path(folder))
            listed = ", ".join(f"{title} {value:.4g}" for title, value in figures.items())
            print(f"{name}, seed {seed}: {listed}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
