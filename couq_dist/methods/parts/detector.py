"""How novel a sample is, read from a kernel head's regression."""

import numpy as np

from couq_dist.compute.backend import Array, Floats, to_host
from couq_dist.compute.neighbours import nearest
from couq_dist.methods.parts.kernel_head import HeldOutOutputs, KernelHead
from couq_dist.methods.parts.prototype_memory import PrototypeMemory
from couq_dist.methods.parts.state import Stateful

DISTANCE_WEIGHT = 0.25  # beside the best output
_TOTAL_WEIGHT = 0.4  # beside the best output, each in its own standard deviations
_FEWEST_HELD_OUT = 10  # to measure those deviations
_LEAST_DEVIATION = 0.002  # of the total, or its rounding errors would be magnified


class Detector(Stateful):
    """Scores for `head`. Its outputs for the memory's held-out exemplars, before it learnt them,
    show about what is usual for an unseen sample of a known class.
    """

    kept = ("unseen_outputs", "total_weight", "usual_total", "twin_centres", "twin_coefficients")
    unsaved = ("_head", "_memory", "_seed", "_prototypes")

    def __init__(self, head: KernelHead, memory: PrototypeMemory, seed: int) -> None:
        self._head, self._memory, self._seed = head, memory, seed
        self.unseen_outputs: Array = None
        self.total_weight = self.usual_total = 0.0
        self.twin_centres: Array = None
        self.twin_coefficients: Array = None
        self._prototypes: Array = None

    def calibrate(self, held_out: HeldOutOutputs) -> None:
        self.unseen_outputs = held_out.unseen
        self.twin_centres = self.twin_coefficients = self._prototypes = None
        self.total_weight = self.usual_total = 0.0
        if len(outputs := to_host(held_out.unseen)) >= _FEWEST_HELD_OUT:
            ratio = outputs.max(axis=1).std() / max(outputs.sum(axis=1).std(), _LEAST_DEVIATION)
            self.total_weight = _TOTAL_WEIGHT * float(ratio)
            # From the unseen outputs, known samples would drift as the prototypes grow.
            self.usual_total = float(np.median(to_host(held_out.seen).sum(axis=1)))

    @property
    def unseen(self) -> Array:
        """The regression for the held-out exemplars, before it learnt them."""
        if self.unseen_outputs is None:  # format 1 did not save it
            return self.twin.regression(self._head.space.embed(self._memory.held_out_features))
        return self.unseen_outputs

    def by_total(self, regression: Array) -> Floats:
        """How far the best output falls short of 1, and their total short of its usual value.

        The best output is low between the known classes. Every target sums to 1, so the total is
        a one-class model: it is low outside them all, also where one class is clearly the nearest.
        """
        missing = self.usual_total - to_host(regression.sum(axis=1))
        return shortfall(regression) + self.total_weight * missing

    def by_distance(self, points: Array) -> Floats:
        """The twin's shortfall, and the distance from embedded `points` to a prototype."""
        distances = 1 - to_host(nearest(points, self.prototypes, 1)[0][:, 0])
        return shortfall(self.twin.regression(points)) + DISTANCE_WEIGHT * distances

    @property
    def twin(self) -> KernelHead:
        """A head of its own, which has not seen the held-out exemplars. It is fitted on demand."""
        twin = KernelHead(self._head.space, self._head.centre_count)
        if self.twin_centres is None:
            embedded = self._memory.prototypes._replace(features=self.prototypes)
            twin.solve(embedded, np.random.default_rng(self._seed))
            self.twin_centres, self.twin_coefficients = twin.centres, twin.coefficients
        twin.centres, twin.coefficients = self.twin_centres, self.twin_coefficients
        return twin

    @property
    def prototypes(self) -> Array:
        """Embedded."""
        if self._prototypes is None:
            self._prototypes = self._head.space.embed(self._memory.prototypes.features)
        return self._prototypes


def shortfall(regression: Array) -> Floats:
    """Of the best output from 1."""
    return 1 - to_host(regression.max(axis=1))
