"""CCIC's loss. Frozen features cannot be cropped or flipped, so an augmentation adds noise."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from couq_dist.compute.backend import Array, Ints
from couq_dist.methods.parts.perceptron import Perceptron, balanced_batches

_UNLABELLED_BATCH = 16


def train_mixmatch(
    head: Perceptron,
    features: Array,
    labels: Ints,
    past: int,
    pool: Array,
    settings: Any,
    rng: np.random.Generator,
) -> None:
    """Train on labelled `features`, whose first `past` rows are exemplars, and the pool."""
    codes = head.grow(features, labels, rng)
    labelled, unlabelled = head.inputs(features), head.inputs(pool)
    device = labelled.device
    batches = torch.as_tensor(balanced_batches(labels, head.steps, rng), device=device)
    targets = torch.as_tensor(codes, device=device)
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**31)))

    def augment(inputs: Tensor) -> Tensor:
        noise = torch.randn(inputs.shape, generator=generator, device=device)
        return inputs + settings.noise * noise

    def loss_at(step: int) -> Tensor:
        rows = batches[step]
        drawn = torch.randint(len(pool), (_UNLABELLED_BATCH,), generator=generator, device=device)
        views = augment(unlabelled[drawn].repeat(settings.augmentations, 1))
        inputs = torch.cat([augment(labelled[rows]), views])
        # Each sample is mixed with another, and keeps the larger share and its own target.
        share = rng.beta(settings.mixup, settings.mixup)
        partners = torch.randperm(len(inputs), generator=generator, device=device)
        mixed = torch.lerp(inputs, inputs[partners], min(share, 1 - share))
        with torch.no_grad():
            guesses = head.classify(head.embed(views)).softmax(dim=1)
            guesses = guesses.unflatten(0, (settings.augmentations, -1)).mean(dim=0)
            guesses = functional.normalize(guesses ** (1 / settings.sharpening), p=1)
        logits = head.classify(head.embed(mixed))
        supervised, rest = logits[: len(rows)], logits[len(rows) :]
        consistency = (rest.softmax(dim=1) - guesses.repeat(settings.augmentations, 1)).square()
        return (
            functional.cross_entropy(supervised, targets[rows])
            + settings.consistency_weight * consistency.sum(dim=1).mean()
            + batch_hard_triplet(supervised, targets[rows], settings.margin)
            + settings.repulsion_weight * repulsion(rest, supervised, rows < past, settings.margin)
        )

    head.minimise(loss_at, head.steps)


def _distances(first: Tensor, second: Tensor) -> Tensor:
    """Squared, between directions: lengths would let the logits meet any margin by growing."""
    return 2 - 2 * functional.normalize(first) @ functional.normalize(second).T


def batch_hard_triplet(outputs: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Each sample's farthest classmate should be nearer than its nearest stranger, by `margin`."""
    distances, same = _distances(outputs, outputs), labels[:, None] == labels
    farthest = distances.masked_fill(~same, 0).amax(dim=1)
    nearest = distances.masked_fill(same, torch.inf).amin(dim=1)
    return (farthest - nearest + margin).relu().mean()


def repulsion(unlabelled: Tensor, labelled: Tensor, is_past: Tensor, margin: float) -> Tensor:
    """CCIC takes every unlabelled sample for a new class, and pushes it from past exemplars."""
    nearest = _distances(unlabelled, labelled).masked_fill(~is_past, torch.inf).amin(dim=1)
    return (margin - nearest).relu().mean()
