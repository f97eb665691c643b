"""`propagation`'s errors with features of several blocks and without, on folders of classes."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import couq_dist
from couq_dist.compute.backend import Backend, Floats, Ints
from couq_dist.compute.linear import rows_by_label
from couq_dist.data.backbone import DEFAULT_BACKBONE
from couq_dist.methods import resolve


def error(vectors: Floats, labels: Ints, shots: int, seed: int) -> float:
    rng = np.random.default_rng(seed)
    train = np.concatenate([rng.permutation(own)[:shots] for own in rows_by_label(labels).values()])
    learner = resolve("propagation", {}).build(seed, Backend())
    learner.fit(vectors[train], labels[train])
    return float(np.delete(learner.predict(vectors) != labels, train).mean())


def compare(name: str, wide: Floats, labels: Ints) -> None:
    for shots in (5, int(np.bincount(labels).min()) // 2):
        plain, blocks = (
            np.mean([error(vectors, labels, shots, seed) for seed in range(100, 105)])
            for vectors in (np.hsplit(wide, 4)[0], wide)
        )
        print(f"{name}, {shots} labels a class: errors {plain:.1%}, and {blocks:.1%} with blocks")


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--per-class", type=int, default=100)
    options = parser.parse_args(arguments)
    backbone = DEFAULT_BACKBONE.model_copy(update={"multi_block": True})
    if not options.folders:
        print("multi_block needs real images: name one or more folders of classes.")
    for folder in options.folders:
        source = couq_dist.Source.of(folder, max_per_class=options.per_class)
        features = couq_dist.load_features(source, backbone)
        compare(folder.name, features.vectors, np.unique(features.labels, return_inverse=True)[1])
