"""CCIC (Boschini et al., 2022): replay with MixMatch and two contrastive terms."""

from typing import TYPE_CHECKING

from pydantic import Field

from couq_dist.compute.backend import Array, Ints, blockwise, to_host
from couq_dist.compute.linear import normalise
from couq_dist.compute.neighbours import nearest
from couq_dist.methods.parts.labels import PoolLabels, Rounds
from couq_dist.methods.parts.queries import QUERIES, Candidates, Query
from couq_dist.methods.replay import PerceptronSettings, ReplayLearner

if TYPE_CHECKING:
    from couq_dist.methods.parts.perceptron import Perceptron


class CcicSettings(PerceptronSettings):
    query: Query = "random"
    augmentations: int = Field(default=3, ge=1)
    noise: float = Field(default=0.3, ge=0)
    sharpening: float = Field(default=0.5, gt=0)
    mixup: float = Field(default=0.75, gt=0)
    consistency_weight: float = Field(default=0.5, ge=0)
    repulsion_weight: float = Field(default=0.5, ge=0)
    margin: float = Field(default=1.0, ge=0)


class Ccic(ReplayLearner):
    """Queries at random, and predicts by the exemplars nearest in the output space.

    Two neighbours vote, and the nearer breaks a tie: that is the nearest one alone.
    """

    head: "Perceptron"
    settings: CcicSettings
    settings_model = CcicSettings

    def learn_task(self, pool: Array, budget: int) -> Rounds:
        from couq_dist.methods.parts.mixmatch import train_mixmatch

        known = PoolLabels(len(pool))
        candidates = Candidates(pool, known, self.novelty(pool), self.rng)
        yield from known.ask(QUERIES[self.settings.query](candidates, budget))
        rows = known.labelled_rows
        features, labels = self.memory.joined(pool[rows], known.labels[rows])
        past = len(self.memory.labels)
        train_mixmatch(self.head, features, labels, past, pool, self.settings, self.rng)
        self.memory.add(pool[rows], known.labels[rows], self.rng)

    def predict(self, features: Array) -> Ints:
        exemplars = normalise(self.head.outputs(self.memory.features))
        rows = blockwise(
            lambda block: nearest(normalise(self.head.outputs(block)), exemplars, 1)[1][:, 0],
            features,
            self.settings.hidden,
        )
        return self.memory.labels[to_host(rows)]
