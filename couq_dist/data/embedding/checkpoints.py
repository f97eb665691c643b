"""Weights from a file, loaded strictly: a partial load gives embeddings that only look right."""

import io
import re
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

from couq_dist.errors import UserError
from couq_dist.io.kinds import other_kind
from couq_dist.io.location import Location

State = dict[str, torch.Tensor]
KeyPath = tuple[str, ...]  # the keys and prefixes that lead to a part of a checkpoint

_EVALUATED = (
    *("state_dict_ema", "model_ema", "teacher", "encoder_q", "base_encoder"),
    *("state_dict", "model", "model_state_dict"),
)
_HEADS = re.compile(r"(head|head_dist|fc|classifier|projection_head|prototypes|mask_token)\b")
_COUNTER = re.compile(r"\bnum_batches_tracked$")  # only training reads it

# What training scripts save beside the weights: their arguments, and NumPy's numbers.
_SCALAR = np.float64().__reduce__()[0]
_PLAIN_VALUES: list[Any] = [
    *(Namespace, np.dtype, _SCALAR, (_SCALAR, "numpy.core.multiarray.scalar")),
    *{type(np.dtype(code)) for code in "?U" + np.typecodes["AllInteger"] + np.typecodes["Float"]},
]


def read_checkpoint(path: str) -> Any:
    """A safetensors file, or a PyTorch one that holds nothing but tensors and plain values."""
    file = Location.of(path)
    try:
        content = file.read()
        if mistake := other_kind(content):
            raise UserError(f"Cannot read the checkpoint {file}: {mistake}.")
        if file.name.endswith(".safetensors"):
            return safetensors.torch.load(content)
        with torch.serialization.safe_globals(_PLAIN_VALUES):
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
    """Load the part of a checkpoint that holds all of the model's weights, and heads at most."""
    # timm's own conversion of a family's other layouts, which also resizes position embeddings
    convert = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)
    own, fewest = model.state_dict(), len(list(model.parameters())) // 2
    fitting: dict[KeyPath, State] = {}
    misfits: list[list[str]] = []
    for names, state in _parts(checkpoint, fewest):
        try:
            state = convert(state, model) if convert else state
        except Exception:  # The part is of another family, such as a text encoder.
            continue
        if faults := _faults(state, own):
            misfits.append(faults)
        else:
            fitting[names] = {key: value for key, value in state.items() if key in own}
    if not fitting:
        faults = min(misfits, key=len, default=["it holds too few weights, or another family's"])
        more = f", and {len(faults) - 1} more faults" if faults[1:] else ""
        raise UserError(
            f"The checkpoint {origin} does not fit the backbone: {faults[0]}{more}. "
            "Set `name` to the architecture that it was saved from."
        )
    model.load_state_dict(_preferred(fitting, origin), strict=False)


def _parts(node: Any, fewest: int, names: KeyPath = ()) -> Iterator[tuple[KeyPath, State]]:
    """The tensors under each nested key and each dotted prefix that has `fewest` or more."""
    if not isinstance(node, Mapping):
        return
    tensors: State = {}
    prefixed: dict[str, State] = defaultdict(dict)
    for key, value in node.items():
        if isinstance(key, str) and isinstance(value, torch.Tensor):
            tensors[key] = value
            prefix, dot, rest = key.partition(".")
            if dot:
                prefixed[prefix][rest] = value
    if len(tensors) >= fewest:
        yield names, tensors
    for name, child in (*node.items(), *prefixed.items()):
        yield from _parts(child, fewest, (*names, str(name)))


def _faults(state: State, own: State) -> list[str]:
    faults = [f"{key!r} is missing" for key in own if key not in state and not _COUNTER.search(key)]
    for key, value in state.items():
        if key not in own and not _HEADS.match(key):
            faults.append(f"{key!r} is left over")
        elif key in own and value.shape != own[key].shape:
            faults.append(f"{key!r} is {list(value.shape)}, not {list(own[key].shape)}")
    return faults


def _preferred(fitting: dict[KeyPath, State], origin: str) -> State:
    """Self-supervised training and weight averaging save two networks, and evaluate one."""
    for name in _EVALUATED:
        fitting = {names: state for names, state in fitting.items() if name in names} or fitting
    (first, chosen), *others = fitting.items()
    for names, state in others:
        if not all(torch.equal(value, state.get(key, value)) for key, value in chosen.items()):
            raise UserError(
                f"The checkpoint {origin} holds two networks that fit, under {'.'.join(first)!r} "
                f"and {'.'.join(names)!r}. Save the state dict of the one to use by itself."
            )
    return chosen
