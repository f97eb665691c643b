"""GBCL (Ayub and Fendley, 2022): Gaussian mixtures choose the queries and stand in for replay."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace
from pydantic import Field

from couq_dist.compute.backend import Array, Floats, Ints, blockwise, like, to_host
from couq_dist.compute.kmeans import squared_distances
from couq_dist.compute.linear import rows_by_label
from couq_dist.methods.parts.labels import NO_ROWS, PoolLabels, Rounds
from couq_dist.methods.parts.queries import QUERIES, Candidates, Query, spread
from couq_dist.methods.replay import ReplayLearner, ReplaySettings

_FEWEST_A_COMPONENT = 8


class GbclSettings(ReplaySettings):
    components: int = Field(default=16, ge=1)
    query: Query = "uncertain"
    query_rounds: int = Field(default=5, ge=1)


class Gbcl(ReplayLearner):
    """Each class is a uniform mixture with diagonal covariances.

    The exemplars serve only the deployed novelty score: the head never sees them again.
    """

    settings: GbclSettings
    settings_model = GbclSettings
    kept = ("means", "deviations", "owners")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.owners = NO_ROWS

    def learn_start(self, features: Array, labels: Ints) -> None:
        self.means = self.deviations = features[:0]
        self.replay(features, labels)
        self._add_components(features, labels)

    def learn_task(self, pool: Array, budget: int) -> Rounds:
        known = PoolLabels(len(pool))
        old = self.means, self.deviations, self.owners
        for count in spread(budget, self.settings.query_rounds):
            candidates = Candidates(pool, known, self._distances(pool), self.rng)
            yield from known.ask(QUERIES[self.settings.query](candidates, count))
            rows = known.labelled_rows
            self.means, self.deviations, self.owners = old
            self._add_components(pool[rows], known.labels[rows])
        features, labels = self._draw(*old)
        features = array_namespace(pool).concat([features, pool[rows]])
        self.head.train(features, np.concatenate([labels, known.labels[rows]]), self.rng)
        self.memory.add(pool[rows], known.labels[rows], self.rng)

    def _add_components(self, features: Array, labels: Ints) -> None:
        """Model the classes that have no mixture yet."""
        xp = array_namespace(features)
        for label, rows in rows_by_label(labels).items():
            if label in self.owners:
                continue
            own = features[rows]
            count = min(self.settings.components, len(rows) // _FEWEST_A_COMPONENT)
            if count > 1:
                assigned = self.fitter.kmeans(own, [count], self.seed)[0].assign(own)
            else:
                assigned = np.arange(len(rows))  # too few for a variance: a component each
            parts = [own[members] for members in rows_by_label(assigned).values()]
            self.means = xp.concat([self.means, xp.stack([part.mean(axis=0) for part in parts])])
            spreads = xp.stack([part.std(axis=0) for part in parts])
            self.deviations = xp.concat([self.deviations, spreads])
            self.owners = np.concatenate([self.owners, np.full(len(parts), label)])

    def _distances(self, pool: Array) -> Floats:
        """To the nearest component of any mixture."""
        nearest = blockwise(
            lambda block: squared_distances(block, self.means).min(axis=1), pool, len(self.means)
        )
        return to_host(nearest)

    def _draw(self, means: Array, deviations: Array, owners: Ints) -> tuple[Array, Ints]:
        """As many samples as a replay buffer would hold, from every component alike."""
        rows = np.arange(max(self.settings.buffer, len(owners))) % len(owners)
        noise = like(means, self.rng.standard_normal((len(rows), self.width), np.float32))
        return means[rows] + deviations[rows] * noise, owners[rows]
