"""Small made-up data sets, and methods cheap enough to run many times."""

import numpy as np

from couq_dist.experiment.stream import Protocol, Stream
from couq_dist.experiment.trial import Trial
from couq_dist.methods import resolve


def classes(count=6, size=150, width=24, seed=0):
    """Well separated classes, each stretched along axes of its own."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(count), size))
    means, axes = 2 * rng.normal(size=(count, width)), rng.normal(size=(count, 2, width))
    along = np.einsum("nk,nkd->nd", rng.normal(size=(len(labels), 2)), axes[labels])
    noise = rng.normal(size=(len(labels), width))
    return (means[labels] + 0.4 * along + 0.4 * noise).astype(np.float32), labels


def cheap(name, **options):
    if "hidden" in type(resolve(name).settings).model_fields:
        options = {"hidden": 128, "steps": 60, **options}
    return resolve(name, {"buffer": 200, **options})


def trial(method, data=None, budget=0.1, backend=None, seed=0, **protocol):
    features, labels = data or classes()
    stream = Stream(labels, Protocol(**{"initial_classes": 2, "increment": 2, **protocol}), seed)
    return Trial(features, stream, method, budget, backend)


def flat(record):
    """A record's fields as its row in the results has them."""
    fields = vars(record) | getattr(record, "measures", {})
    return {name: value for name, value in fields.items() if name not in ("measures", "by_class")}
