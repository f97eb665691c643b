"""Layers that give a network's own results in less time on a CPU."""

import platform
from collections.abc import Callable
from typing import TypeGuard

import torch
from timm.layers.attention import Attention
from timm.layers.mlp import Mlp
from torch import Tensor, nn
from torch.nn import functional

from couq_dist.data.backbone import Backbone
from couq_dist.errors import UserError

# torch gives products and 1×1 convolutions to MKL, which leaves AVX-512 unused on AMD.
# A dilated convolution goes to oneDNN, and dilation changes nothing in a 1×1 kernel.
_DILATION = (2, 2)


def tune_for_cpu(network: nn.Module, backbone: Backbone) -> None:
    has_onednn = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
    if backbone.precision == "int8":
        from couq_dist.data.embedding.int8 import Int8Linear

        if not _replace_linear_layers(network, Int8Linear):
            raise UserError(
                f"Backbone {backbone.title!r}: int8 is for transformers. "
                "Set its `precision` to float32 or bfloat16."
            )
    if has_onednn and backbone.precision != "bfloat16":
        _replace_linear_layers(network, LinearAsConvolution)
        for layer in network.modules():
            if type(layer) is nn.Conv2d and layer.kernel_size == (1, 1):
                layer.dilation = _DILATION


def _replace_linear_layers(network: nn.Module, kind: Callable[[nn.Linear], nn.Module]) -> int:
    """Returns how many there were."""
    # Only these owners are known to call their linear layers, and not to read their weights.
    layers = [
        (owner, name, layer)
        for owner in network.modules()
        if type(owner) in (Attention, Mlp)
        for name, layer in owner.named_children()
        if type(layer) is nn.Linear
    ]
    for owner, name, layer in layers:
        setattr(owner, name, kind(layer))
    return len(layers)


class LinearAsConvolution(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = linear.weight[:, :, None, None].to(memory_format=torch.channels_last)
        self._bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        row = x.reshape(1, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)
        product = functional.conv2d(row, self._weight, self._bias, dilation=_DILATION)
        return product.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


class ClassTokenAttention(nn.Module):
    """The first token's attention, without any token's key or value.

    With one query a head, q·(K x) = (Kᵀq)·x and Σ a (V x) = V Σ a x. The keys' bias moves all
    scores alike, and so drops out.
    """

    def __init__(self, attention: Attention) -> None:
        super().__init__()
        qkv, heads = attention.qkv, attention.num_heads
        bias = qkv.weight.new_zeros(qkv.out_features) if qkv.bias is None else qkv.bias
        weights, biases = qkv.weight.unflatten(0, (3, heads, -1)), bias.view(3, heads, 1, -1)
        self.query, self.query_bias = nn.Buffer(weights[0].mT), nn.Buffer(biases[0])
        self.key = nn.Buffer(weights[1] * attention.scale)
        self.value, self.value_bias = nn.Buffer(weights[2].mT), nn.Buffer(biases[2])
        self.proj = attention.proj

    def forward(self, tokens: Tensor) -> Tensor:
        probes = (tokens[:, 0] @ self.query + self.query_bias) @ self.key  # (heads, n, width)
        pooled = (probes.transpose(0, 1) @ tokens.mT).softmax(-1) @ tokens  # (n, heads, width)
        values = pooled.transpose(0, 1) @ self.value + self.value_bias
        return self.proj(values.transpose(0, 1).flatten(1))[:, None]


def is_plain_attention(layer: nn.Module) -> TypeGuard[Attention]:
    """Without the norms and gates that some families add."""
    idle = nn.Identity | nn.Dropout
    acting = {name for name, child in layer.named_children() if not isinstance(child, idle)}
    return type(layer) is Attention and acting == {"qkv", "proj"}
