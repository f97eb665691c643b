"""A user's own method, which also notes what it does and fails on request."""

import numpy as np
from mishaps import happen

from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.labels import PoolLabels
from couq_dist.methods.parts.settings import Settings


class NearestMeanSettings(Settings):
    power: float = 2.0
    journal: str | None = None  # a folder, for `mishaps`


class NearestMean(Learner):
    settings_model = NearestMeanSettings
    kept = ("means",)

    def learn_start(self, features, labels):
        happen(self)
        self.remember(features, labels)

    def learn_task(self, pool, budget):
        happen(self)
        known = PoolLabels(len(pool))
        yield from known.ask(self.rng.permutation(len(pool))[:budget])
        self.remember(pool[known.labelled_rows], known.labels[known.labelled_rows])

    def remember(self, features, labels):
        self.memory.add(features, labels, self.rng)
        groups = [self.memory.features[self.memory.labels == label] for label in self.classes]
        self.means = np.stack([subspace.mean for subspace in self.fitter.subspaces(groups, 0.5)])

    def predict(self, features):
        distances = (np.abs(features[:, None] - self.means) ** self.settings.power).sum(axis=2)
        return self.classes[distances.argmin(axis=1)]
