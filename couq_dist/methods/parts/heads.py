"""The classifier on top of the frozen features."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from couq_dist.compute.backend import Array, Ints, blockwise, to_host
from couq_dist.methods.parts.state import Stateful


class Head(Stateful, ABC):
    kept: ClassVar[tuple[str, ...]] = ("classes",)

    def __init__(self) -> None:
        self.classes: Ints = np.zeros(0, np.int64)

    @abstractmethod
    def train(self, features: Array, labels: Ints, rng: np.random.Generator) -> None:
        """Learn these samples, with the same weight for every class."""

    @abstractmethod
    def outputs(self, features: Array) -> Array:
        """(n, d) → (n, classes), in the order of `classes`."""

    def predict(self, features: Array) -> Ints:
        width = features.shape[1] + len(self.classes)
        best = blockwise(lambda block: self.outputs(block).argmax(axis=1), features, width)
        return self.classes[to_host(best)]
