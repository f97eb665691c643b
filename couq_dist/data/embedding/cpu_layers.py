"""Linear and convolution layers through oneDNN, with their weights packed once."""

import platform
from typing import TypeGuard

import torch
from timm.layers.attention import Attention
from timm.layers.mlp import Mlp
from torch import Tensor, nn

from couq_dist.data.backbone import Backbone
from couq_dist.errors import UserError


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight, 1024)
        self._bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")


class PackedConvolution:
    """Stands in for a layer's `forward`. The best packing depends on the input's shape."""

    def __init__(self, layer: nn.Conv2d) -> None:
        self._weight, self._bias = layer.weight, layer.bias
        self._geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        self._packed: dict[torch.Size, Tensor] = {}

    def __call__(self, x: Tensor) -> Tensor:
        if x.shape not in self._packed:
            self._packed[x.shape] = torch.ops.mkldnn._reorder_convolution_weight(
                self._weight, *self._geometry, x.shape
            )
        return torch.ops.mkldnn._convolution_pointwise(
            x, self._packed[x.shape], self._bias, *self._geometry, "none", [], ""
        )


class Int8Linear(nn.Module):
    """Scales each token by itself, so that one outlier costs no other token its precision."""

    # Without VNNI, two products are summed in 16 bits: 2 × 255 × 63 is the most that fits.
    _WEIGHT_LEVELS = 63

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._scales = linear.weight.abs().amax(dim=1).clamp(min=1e-12) / self._WEIGHT_LEVELS
        levels = (linear.weight / self._scales[:, None]).round()
        self._weight = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self._zeros = torch.zeros(len(levels), dtype=torch.int64)
        self._bias = torch.zeros(len(levels)) if linear.bias is None else linear.bias

    def forward(self, x: Tensor) -> Tensor:
        scratch = x.abs()
        step = scratch.amax(-1, keepdim=True).clamp_(min=1e-12).div_(127)
        levels = torch.mul(x, step.reciprocal(), out=scratch).add_(128.5).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            *(levels, 1.0, 128, self._weight, self._scales, self._zeros),
            *(None, 1.0, 0, torch.float32, "none", [], ""),
        )
        return torch.addcmul(self._bias, product, step, out=product)


def tune_for_cpu(network: nn.Module, backbone: Backbone) -> None:
    # Only these owners are known to call their linear layers, and not to read their weights.
    layers = [
        (owner, name, layer)
        for owner in network.modules()
        if type(owner) in (Attention, Mlp)
        for name, layer in owner.named_children()
        if type(layer) is nn.Linear
    ]
    has_onednn = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
    if backbone.precision == "int8" and not (layers and has_onednn):
        raise UserError(
            f"Backbone {backbone.title!r}: int8 is for transformers on x86 processors. "
            "Set its `precision` to float32 or bfloat16."
        )
    if has_onednn and (
        backbone.precision != "bfloat16" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    ):
        kind = Int8Linear if backbone.precision == "int8" else PackedLinear
        for owner, name, layer in layers:
            setattr(owner, name, kind(layer))
        for convolution in filter(_is_plain_convolution, network.modules()):
            convolution.forward = PackedConvolution(convolution)  # type: ignore[assignment]


def _is_plain_convolution(layer: nn.Module) -> TypeGuard[nn.Conv2d]:
    return (
        type(layer) is nn.Conv2d
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
    )
