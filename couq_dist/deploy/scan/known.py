"""What a batch is compared with: independent samples of the known classes."""

from typing import NamedTuple, Self

import numpy as np
from array_api_compat import array_namespace

from couq_dist.compute.backend import Array, Ints
from couq_dist.compute.linear import TINY, balanced_rows, normalise
from couq_dist.compute.neighbours import nearest
from couq_dist.compute.prototypes import WeightedSamples
from couq_dist.deploy.model import Model
from couq_dist.deploy.scan.comparison import Judged
from couq_dist.deploy.scan.scenes import SceneRule, one_of_each
from couq_dist.errors import UserError
from couq_dist.io.parquet import Vectors
from couq_dist.methods.parts.space import Space

_FEWEST, _MOST = 20, 7_500


class Known(NamedTuple):
    samples: Judged  # one of each scene of the model's reference, judged by a fit without it
    labels: Ints

    @classmethod
    def of(cls, model: Model, rule: SceneRule, rng: np.random.Generator) -> Self:
        is_judged = np.isfinite(model.calibration.novelty)
        reference, novelty = model.reference.take(is_judged), model.calibration.novelty[is_judged]
        codes = model.calibration.predicted[is_judged]
        if not model.learner.classifies:
            codes = predicted(model, reference.vectors)
        rows, _ = one_of_each(rule.scenes(reference.vectors, codes, reference.named_groups), rng)
        rows = rng.permutation(rows)
        rows = rows[balanced_rows(reference.codes[rows], _MOST)]
        if len(rows) < _FEWEST:
            raise UserError(
                f"The model holds {len(rows)} independent samples to compare a batch with, and a "
                f"scan needs {_FEWEST}. Give it more labelled samples with `couq add`."
            )
        unit = normalise(model.backend.put(reference.vectors[rows]))
        return cls(Judged(unit, codes[rows], novelty[rows]), reference.codes[rows])

    def spread(self, unit: Array) -> float:
        """How widely these rows range between the class means: 0 as one class, and 1 as all."""
        codes = np.unique(self.labels, return_inverse=True)[1]
        known, space = WeightedSamples.of(self.samples.unit, codes), Space()
        space.observe(known)
        space.centre_on(known)
        means = space.whiten(known.class_means().features)
        axes = array_namespace(means).linalg.qr((means[1:] - means[0]).T)[0]
        own, others = (space.whiten(rows) @ axes for rows in (known.features, unit))
        within, total, batch = (
            float(points.var(axis=0).sum()) for points in (own - (means @ axes)[codes], own, others)
        )
        return (batch - within) / (total - within + TINY)


def predicted(model: Model, vectors: Vectors) -> Ints:
    """The model's classes for these rows; for a method that only detects, the nearest mean's."""
    if model.learner.classifies:
        return model.codes(vectors)
    known = WeightedSamples.of(normalise(model.reference.vectors), model.reference.codes)
    means = known.class_means()
    return means.labels[nearest(vectors, normalise(means.features), 1)[1][:, 0]]
