"""Weights from a file, loaded strictly: a partial load gives embeddings that only look right."""

import io
import re
import sys
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import nn

from couq_dist.errors import UserError
from couq_dist.io.location import Location

State = dict[str, torch.Tensor]

# Where training scripts put the weights, what wrappers call them, and what sits on top of them.
_CONTAINERS = ("state_dict_ema", "model_ema", "teacher", "state_dict", "model", "model_state_dict")
_WRAPPERS = re.compile(r"^((module|_orig_mod|backbone|model)\.)+")
_HEADS = re.compile(r"(head|head_dist|fc|classifier|projection_head|prototypes|mask_token)\b")


def read_checkpoint(path: str) -> Any:
    """A safetensors file, or a PyTorch one that holds nothing but tensors and plain values."""
    file = Location.of(path)
    try:
        content = file.read()
        if file.name.endswith(".safetensors"):
            return safetensors.torch.load(content)
        with torch.serialization.safe_globals([Namespace]):  # a training script's arguments
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except OSError as error:
        raise UserError(f"Cannot read the checkpoint {file}: {error}") from None
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"{file} is damaged, or holds Python objects, which are never loaded. "
            "Save `model.state_dict()` alone."
        ) from error


def download_checkpoint(url: str) -> Any:
    try:
        return torch.hub.load_state_dict_from_url(url, map_location="cpu", weights_only=True)
    except OSError as error:
        raise UserError(
            f"Cannot download {url}: {error}. Fetch it another way, and set `weights` to the file."
        ) from None


def load_into(model: nn.Module, checkpoint: Any, origin: str) -> None:
    state = _unwrapped(checkpoint)
    try:
        # timm's own conversion of a family's other layouts, which also resizes position embeddings
        if convert := getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None):
            state = convert(state, model)
        missing, unexpected = model.load_state_dict(state, strict=False)
    except (RuntimeError, KeyError) as error:
        problem = " ".join(str(error).split())[:300]
    else:
        unexpected = [key for key in unexpected if not _HEADS.match(key)]
        if not missing and not unexpected:
            return
        problem = "; ".join(
            f"{len(keys)} weights are {kind}, such as {keys[0]!r}"
            for kind, keys in (("missing", missing), ("left over", unexpected))
            if keys
        )
    raise UserError(
        f"The checkpoint {origin} does not fit the backbone: {problem}. "
        "Set `name` to the architecture that it was saved from."
    )


def _unwrapped(checkpoint: Any) -> State:
    if not isinstance(checkpoint, Mapping):
        return {}
    for container in _CONTAINERS:
        if isinstance(checkpoint.get(container), Mapping):
            return _unwrapped(checkpoint[container])
    return {
        _WRAPPERS.sub("", key): value
        for key, value in checkpoint.items()
        if isinstance(value, torch.Tensor)
    }
