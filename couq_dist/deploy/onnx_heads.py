"""Each method's outputs and novelty as torch functions of any number of rows, to be exported.

The learners' own code walks over blocks and branches on values, which a graph cannot.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from couq_dist.compute.ridge import kernel
from couq_dist.errors import UserError
from couq_dist.methods.couq import Couq, CouqUnsupervised, IterativeLearner
from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.detector import DISTANCE_WEIGHT
from couq_dist.methods.parts.kernel_head import SHARPNESS, KernelHead
from couq_dist.methods.parts.perceptron import Perceptron
from couq_dist.methods.parts.space import Space
from couq_dist.methods.propagation import Propagation

Function = Callable[[Tensor], Tensor]


def traceable(learner: Any, method: str) -> tuple[Function, Function]:
    """The learner's `outputs` and `novelty`. A subclass may compute others, and is refused."""
    if type(learner) not in _NOVELTIES:
        raise UserError(
            f"The method {method} cannot be exported to ONNX: propagation, couq and "
            "couq_unsupervised can. Fit one of those, or serve this model with `Predictor`."
        )
    return _HEADS[type(learner.head)](learner.head), _NOVELTIES[type(learner)](learner)


def _embedding(space: Space) -> Function:
    space = copy.copy(space)
    space.centre, space.whitener = torch.tensor(space.centre), torch.tensor(space.whitener)
    return lambda features: functional.normalize(space.whiten(functional.normalize(features)))


def _regression(head: KernelHead) -> Function:
    centres, coefficients = torch.tensor(head.centres), torch.tensor(head.coefficients)
    return lambda points: kernel(points, centres, SHARPNESS) @ coefficients


def _kernel_outputs(head: KernelHead) -> Function:
    embed, head = _embedding(head.space), copy.copy(head)
    for name in ("centres", "coefficients", "members", "gains"):
        if (array := getattr(head, name)) is not None:
            setattr(head, name, torch.tensor(array))
    return lambda features: head.read_block(embed(features))[1]


def _perceptron_outputs(head: Perceptron) -> Function:
    centre = torch.tensor(head.centre)
    hidden = torch.tensor(head.hidden_weights), torch.tensor(head.hidden_bias)
    output = torch.tensor(head.output_weights), torch.tensor(head.output_bias)

    def outputs(features: Tensor) -> Tensor:
        inputs = functional.normalize(features - centre) * len(centre) ** 0.5
        return functional.linear(functional.linear(inputs, *hidden).relu(), *output)

    return outputs


def _detector_novelty(learner: Propagation) -> Function:
    by_score = _by_total if learner.settings.novelty_score == "total" else _by_distance
    embed, score = _embedding(learner.head.space), by_score(learner)
    return lambda features: score(embed(features))


def _by_total(learner: Propagation) -> Function:
    detector, regression = learner.detector, _regression(learner.head)

    def novelty(points: Tensor) -> Tensor:
        outputs = regression(points)
        return 1 - outputs.amax(1) + detector.total_weight * (detector.usual_total - outputs.sum(1))

    return novelty


def _by_distance(learner: Propagation) -> Function:
    twin, prototypes = _regression(learner.detector.twin), torch.tensor(learner.detector.prototypes)

    def novelty(points: Tensor) -> Tensor:
        return 1 - twin(points).amax(1) + DISTANCE_WEIGHT * (1 - (points @ prototypes.T).amax(1))

    return novelty


def _least_reconstruction_error(learner: IterativeLearner) -> Function:
    models = learner.models
    subspaces = models.old.listed() + models.settled.listed()
    whitener = None if models.whitener is None else torch.tensor(models.whitener)
    means = torch.stack([torch.tensor(subspace.mean) for subspace in subspaces])
    # Rows of zeros give every class the same rank, of 1 or more.
    bases = pad_sequence([torch.tensor(subspace.basis) for subspace in subspaces], batch_first=True)
    bases = functional.pad(bases, (0, 0, 0, 1))

    def novelty(features: Tensor) -> Tensor:
        points = features if whitener is None else features @ whitener
        centred = points - means[:, None]  # (classes, n, d)
        return (centred - centred @ bases.mT @ bases).norm(dim=2).amin(0)

    return novelty


_HEADS: dict[type, Callable[[Any], Function]] = {
    KernelHead: _kernel_outputs,
    Perceptron: _perceptron_outputs,
}
_NOVELTIES: dict[type[Learner], Callable[[Any], Function]] = {
    Propagation: _detector_novelty,
    Couq: _least_reconstruction_error,
    CouqUnsupervised: _least_reconstruction_error,
}
