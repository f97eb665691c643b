"""How novel a sample is, read from a kernel head's outputs."""

import numpy as np

from couq_dist.compute.backend import Array, Floats, to_host
from couq_dist.compute.neighbours import nearest
from couq_dist.methods.parts.kernel_head import KernelHead
from couq_dist.methods.parts.prototype_memory import PrototypeMemory
from couq_dist.methods.parts.state import Stateful

DISTANCE_WEIGHT = 0.25  # beside the best output
_TOTAL_WEIGHT = 0.4  # beside the best output, each in its own standard deviations
_FEWEST_HELD_OUT = 10  # to measure those deviations
_LEAST_DEVIATION = 0.002  # of the total, or its rounding errors would be magnified


class Detector(Stateful):
    """Scores for `head`, and a twin of it that has not seen the memory's held-out exemplars.

    The twin's outputs for those show what is usual for an unseen sample of a known class.
    """

    kept = ("centres", "coefficients", "total_weight", "usual_total")
    unsaved = ("_head", "_memory", "_seed", "_prototypes")

    def __init__(self, head: KernelHead, memory: PrototypeMemory, seed: int) -> None:
        self._head, self._memory, self._seed = head, memory, seed
        self.centres: Array = None
        self.coefficients: Array = None
        self.total_weight = self.usual_total = 0.0
        self._prototypes: Array = None

    def solve(self) -> None:
        twin = KernelHead(self._head.space, self._head.centre_count)
        twin.solve(self._memory.prototypes, np.random.default_rng(self._seed))
        self.centres, self.coefficients, self._prototypes = twin.centres, twin.coefficients, None
        self.total_weight = self.usual_total = 0.0
        if len(rows := np.flatnonzero(self._memory.held_out)) >= _FEWEST_HELD_OUT:
            points = twin.space.embed(self._memory.features[rows])
            outputs = to_host(twin.embedded_outputs(points))
            ratio = outputs.max(axis=1).std() / max(outputs.sum(axis=1).std(), _LEAST_DEVIATION)
            self.total_weight = _TOTAL_WEIGHT * float(ratio)
            # The head's own: from the twin's, known samples would drift as the prototypes grow.
            totals = to_host(self._head.embedded_outputs(points).sum(axis=1))
            self.usual_total = float(np.median(totals))

    @property
    def twin(self) -> KernelHead:
        if self.centres is None:  # format 1 did not save it
            self.solve()
        twin = KernelHead(self._head.space, self._head.centre_count)
        twin.centres, twin.coefficients = self.centres, self.coefficients
        return twin

    @property
    def prototypes(self) -> Array:
        """Embedded."""
        if self._prototypes is None:
            self._prototypes = self._head.space.embed(self._memory.prototypes.features)
        return self._prototypes

    def by_total(self, outputs: Array) -> Floats:
        """How far the best output falls short of 1, and their total short of its usual value.

        The best output is low between the known classes. Every target sums to 1, so the total is
        a one-class model: it is low outside them all, also where one class is clearly the nearest.
        """
        missing = self.usual_total - to_host(outputs.sum(axis=1))
        return shortfall(outputs) + self.total_weight * missing

    def by_distance(self, points: Array) -> Floats:
        """The twin's shortfall, and the distance from embedded `points` to a prototype."""
        distances = 1 - to_host(nearest(points, self.prototypes, 1)[0][:, 0])
        return shortfall(self.twin.embedded_outputs(points)) + DISTANCE_WEIGHT * distances


def shortfall(outputs: Array) -> Floats:
    """Of the best output from 1."""
    return 1 - to_host(outputs.max(axis=1))
