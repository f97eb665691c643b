"""Continual category discovery, as in Happy (Ma et al., NeurIPS 2024)."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from couq_dist.compute.backend import Ints
from couq_dist.errors import UserError
from couq_dist.experiment.protocols.base import BaseProtocol, Split


class CategoryDiscovery(BaseProtocol):
    """A pool holds all that arrives with its classes, and a few samples of each earlier class."""

    matches_all_labels = True

    holdout_share: float = Field(default=0.2, gt=0, lt=1)
    old_per_class: int = Field(default=25, ge=0)

    def pools(self, split: Split) -> Iterator[Ints]:
        smallest = min(len(split.holdout[label]) for label in split.known_before(-1))
        if self.old_per_class > smallest:
            raise UserError(
                f"old_per_class: {self.old_per_class} is more than the {smallest} samples in the "
                "smallest holdout. Lower it, or raise holdout_share."
            )
        for task, classes in enumerate(split.arrivals[1:], 1):
            rng = split.rng("pool", task)
            old = [
                rng.choice(split.holdout[label], self.old_per_class, replace=False)
                for label in split.known_before(task)
            ]
            new = [split.arriving[label] for label in classes]
            yield rng.permutation(np.concatenate([*new, *old]))
