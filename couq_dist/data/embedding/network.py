"""A backbone rearranged for inference: the same function, from 8-bit crops, with less work."""

from typing import Any

import torch
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from couq_dist.data.backbone import Recipe
from couq_dist.data.embedding.cpu_layers import ClassTokenAttention, is_plain_attention
from couq_dist.data.embedding.models import load_model
from couq_dist.data.embedding.pixels import Normalise
from couq_dist.errors import UserError


class ClassTokenBlock(nn.Module):
    """A transformer's last block, whose perceptron need only see the token that is kept."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: Tensor) -> Tensor:
        block = self.block
        kept = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens))[:, :1])
        return kept + block.ls2(block.mlp(block.norm2(kept)))


class MultiBlock(nn.Module):
    """A transformer's embedding, then what it saw on the way, which keeps more texture and colour.

    That is the mean patch token after a quarter and after half of its blocks, and the class token
    after three quarters. Each is centred and scaled to the embedding's length, image by image.
    """

    def __init__(self, model: nn.Module, title: str) -> None:
        super().__init__()
        if not isinstance(model, VisionTransformer) or not model.has_class_token:
            raise UserError(
                f"Backbone {title!r}: `multi_block` is for vision transformers with a class "
                "token. Leave it out, or choose another backbone."
            )
        self.model: Any = model  # timm's annotation does not follow its options
        self._blocks = [len(model.blocks) * quarters // 4 - 1 for quarters in (1, 2, 3)]

    def forward(self, images: Tensor) -> Tensor:
        tokens, ((early, _), (middle, _), (_, late)) = self.model.forward_intermediates(
            images, self._blocks, return_prefix_tokens=True, output_fmt="NLC"
        )
        embedding = self.model.forward_head(tokens).float()
        parts = torch.stack([early.mean(1), middle.mean(1), late[:, 0]], dim=1).float()
        parts = functional.normalize(parts - parts.mean(2, keepdim=True), dim=2)
        return torch.cat([embedding, parts.flatten(1) * embedding.norm(dim=1, keepdim=True)], 1)


def build_network(recipe: Recipe, device: str) -> nn.Module:
    model = load_model(recipe)
    if (
        type(model) is VisionTransformer
        and model.global_pool == "token"
        and type(model.blocks[-1]) is Block
    ):
        last = model.blocks[-1]
        if device == "cpu" and is_plain_attention(last.attn):
            last.attn = ClassTokenAttention(last.attn)
        model.blocks[-1] = ClassTokenBlock(last)
    if recipe.backbone.multi_block:
        model = MultiBlock(model, recipe.backbone.title)
    precision = recipe.backbone.precision
    network = nn.Sequential(Normalise(recipe.transform), model)
    network.to(device, torch.float32 if precision == "int8" else getattr(torch, precision))
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
    return network
