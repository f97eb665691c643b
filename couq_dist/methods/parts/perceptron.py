"""The paper's classifier: a perceptron with one hidden layer, warm-started from task to task."""

import math
from collections.abc import Callable

import numpy as np
import torch
from array_api_compat import array_namespace
from torch import Tensor
from torch.nn import functional
from torch.utils.dlpack import from_dlpack

from couq_dist.compute.backend import Array, Ints, blockwise, like
from couq_dist.compute.linear import normalise, places_in, rows_by_label
from couq_dist.methods.parts.heads import Head

_SAMPLES_A_CLASS, _SMALLEST_BATCH, _LARGEST_BATCH = 6, 64, 1024


class Perceptron(Head):
    kept = ("centre", "hidden_weights", "hidden_bias", "output_weights", "output_bias")
    unsaved = ("_parameters",)

    def __init__(self, hidden: int, steps: int, learning_rate: float) -> None:
        super().__init__()
        self.hidden, self.steps, self.learning_rate = hidden, steps, learning_rate
        self.centre: Array = None
        self._parameters: list[Tensor] = []

    def inputs(self, features: Array) -> Tensor:
        """Centred and of unit variance, so that one learning rate suits every backbone."""
        return from_dlpack(normalise(features - self.centre) * features.shape[1] ** 0.5)

    def embed(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, *self._parameters[:2]).relu_()

    def classify(self, embedded: Tensor) -> Tensor:
        return functional.linear(embedded, *self._parameters[2:])

    def _bind(self, training: bool) -> None:
        arrays = (self.hidden_weights, self.hidden_bias, self.output_weights, self.output_bias)
        self._parameters = [from_dlpack(array).requires_grad_(training) for array in arrays]

    def outputs(self, features: Array) -> Array:
        xp = array_namespace(features)
        self._bind(training=False)
        return blockwise(
            lambda block: xp.from_dlpack(self.classify(self.embed(self.inputs(block)))),
            features,
            self.hidden,
        )

    def grow(self, features: Array, labels: Ints, rng: np.random.Generator) -> Ints:
        """Make an output for each class that lacks one, and return the labels' output numbers."""
        xp, width = array_namespace(features), features.shape[1]
        if self.centre is None:
            self.centre = xp.mean(features, axis=0)
            drawn = rng.uniform(-1, 1, (self.hidden, width)) / width**0.5
            self.hidden_weights = like(features, drawn)
            self.hidden_bias = like(features, np.zeros(self.hidden))
            self.output_weights = like(features, np.zeros((0, self.hidden)))
            self.output_bias = like(features, np.zeros(0))
        new = np.setdiff1d(labels, self.classes)
        self.classes = np.concatenate([self.classes, new])
        blank = like(features, np.zeros((len(new), self.hidden)))
        self.output_weights = xp.concat([self.output_weights, blank])
        self.output_bias = xp.concat([self.output_bias, blank[:, 0]])
        return places_in(self.classes, labels)

    def minimise(self, loss_at: Callable[[int], Tensor], steps: int) -> None:
        """Adam, with a rate that falls to zero so that the last batch does not decide."""
        self._bind(training=True)
        optimiser = torch.optim.Adam(self._parameters, fused=True)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = self.learning_rate * (1 - step / steps)
            optimiser.zero_grad()
            loss_at(step).backward()
            optimiser.step()

    def train(
        self, features: Array, labels: Ints, rng: np.random.Generator, share: float = 1
    ) -> None:
        """`share` shortens the training, for a round that only has to choose the next queries."""
        codes = self.grow(features, labels, rng)
        steps = max(round(share * self.steps), 1)
        rows = balanced_batches(labels, steps, rng)
        used, slots = np.unique(rows, return_inverse=True)
        inputs = self.inputs(features[used])
        batches = torch.as_tensor(slots, device=inputs.device)
        targets = torch.as_tensor(codes[rows], device=inputs.device)
        self.minimise(
            lambda step: functional.cross_entropy(
                self.classify(self.embed(inputs[batches[step]])), targets[step]
            ),
            steps,
        )


def balanced_batches(labels: Ints, steps: int, rng: np.random.Generator) -> Ints:
    """(steps, batch) rows that hold each class, and each of its samples, equally often."""
    members = rows_by_label(labels)
    batch = min(max(_SAMPLES_A_CLASS * len(members), _SMALLEST_BATCH), _LARGEST_BATCH)
    each = math.ceil(steps * batch / len(members))
    rows = np.concatenate([np.resize(rng.permutation(own), each) for own in members.values()])
    rows = rows[np.arange(steps * batch) * len(rows) // (steps * batch)]
    return rng.permuted(rows.reshape(batch, steps), axis=1).T.copy()
