"""A model as one ONNX file: its backbone, its head and its novelty."""

import json
import logging
import math
import warnings
from functools import partial
from typing import Any, NamedTuple

import onnx
import torch
from torch import Tensor, nn

from couq_dist.data.backbone import Recipe
from couq_dist.data.decoding import BACKGROUND, FULL_RANGE
from couq_dist.data.embedding.network import build_network
from couq_dist.deploy.model import Model
from couq_dist.deploy.onnx_heads import traceable
from couq_dist.deploy.recipe import recipe_for
from couq_dist.errors import UserError
from couq_dist.io.location import Location

log = logging.getLogger(__name__)

_FORMAT = 1  # of the file's inputs, outputs and metadata
_OPSET = 18


class Outputs(NamedTuple):
    label: Tensor
    confidence: Tensor
    novelty: Tensor
    is_novel: Tensor
    probabilities: Tensor


class WholeModel(nn.Module):
    def __init__(self, model: Model, threshold: float) -> None:
        super().__init__()
        self.backbone: nn.Module = nn.Identity()
        self._outputs, self._novelty = traceable(model.learner, model.method.name)
        self.codes, _ = model.learner.outputs(model.reference.vectors[:1])
        self._logits, self._threshold = partial(model.calibration.logits, self.codes), threshold

    def forward(self, samples: Tensor) -> Outputs:
        features = self.backbone(samples)
        probabilities = self._logits(self._outputs(features)).softmax(1)
        (confidence, label), novelty = probabilities.max(1), self._novelty(features)
        return Outputs(label, confidence, novelty, novelty > self._threshold, probabilities)


def write_onnx(model: Model, version: int, target: Location, false_alarm_rate: float) -> None:
    """The graph takes cropped 8-bit `images`, or `embeddings` if the model has no backbone."""
    threshold = model.threshold(false_alarm_rate)
    whole = WholeModel(model, threshold)
    metadata: dict[str, Any] = {
        "format": _FORMAT,
        "classes": [model.name_of(code) for code in whole.codes.tolist()],
        "version": version,
        "method": model.method.name,
        "false_alarm_rate": false_alarm_rate,
        "threshold": threshold if math.isfinite(threshold) else None,
    }
    # torch would take a batch of 1 for a constant.
    name, example = "embeddings", torch.zeros(2, model.learner.width)
    if model.space.backbone:
        recipe = recipe_for(model.space, model.space.backbone, "cpu")
        whole.backbone = build_network(recipe, "cpu")
        metadata |= {"backbone": recipe.architecture, "preprocessing": _preprocessing(recipe)}
        shape = (2, *recipe.transform.input_size[1:], 3)
        name, example = "images", torch.zeros(shape, dtype=torch.uint8)
    graph = _to_onnx(whole, name, example)
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    target.write(graph.SerializeToString())
    log.info(f"Wrote version {version} to {target}. It takes {name}.")


def _preprocessing(recipe: Recipe) -> dict[str, Any]:
    """What is left to do before the graph, which normalises by itself."""
    transform = recipe.transform
    crop = transform.input_size[1:]
    return {
        "colours": "RGB",
        "background": BACKGROUND,
        "white_level": recipe.backbone.white_level or FULL_RANGE,
        "resize": [math.floor(side / transform.crop_pct) for side in crop],
        "resize_mode": transform.crop_mode,
        "interpolation": transform.interpolation,
        "crop": crop,
    }


def _to_onnx(whole: WholeModel, name: str, example: Tensor) -> onnx.ModelProto:
    advice = "Fit with another backbone, or serve this model with `Predictor`."
    if sum(weights.nbytes for weights in whole.parameters()) > onnx.checker.MAXIMUM_PROTOBUF:
        raise UserError(f"The backbone is over 2 GB, the most that an ONNX file holds. {advice}")
    # The exporter's remarks are about torch's own internals.
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                whole.eval(),
                (example,),
                input_names=[name],
                output_names=Outputs._fields,
                dynamic_shapes=({0: "batch"},),
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(f"torch cannot export this backbone to ONNX: {cause}\n{advice}") from error
    finally:
        logger.setLevel(level)
    assert program is not None
    exported = program.model_proto
    for node in exported.graph.node:
        del node.metadata_props[:]  # tracebacks, with this machine's paths
    return exported
