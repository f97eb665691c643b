"""A learner between tasks as one safetensors file: a checkpoint, or a deployed model."""

import json
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from couq_dist.compute.backend import Backend
from couq_dist.compute.fitter import Fitter
from couq_dist.errors import UserError
from couq_dist.methods.learner import Learner
from couq_dist.methods.registry import Method, resolve

FORMAT_VERSION = 1
_HEADER = "header.json"  # a tensor, since safetensors reads its own metadata only from a path


class UnsavedState(UserError):
    """A learner holds something that loading it would not bring back."""


def save_learner(method: Method, learner: Learner, extra: Mapping[str, Any] | None = None) -> bytes:
    if learner.in_task:
        raise ValueError("A learner is saved between tasks, and this one is within a task.")
    if lost := _lost_attributes(learner, method.build(learner.seed, learner.backend)):
        raise UnsavedState(
            f"{method.name} cannot be saved without losing {', '.join(lost)}. Name each in the "
            "class's `kept`, as an array or a number, or in `unsaved` if the method does without."
        )
    header = {
        "format_version": FORMAT_VERSION,
        "method": method.name,
        "settings": method.settings.model_dump(mode="json"),
        "seed": learner.seed,
        "extra": dict(extra or {}),
    }
    encoded = np.frombuffer(json.dumps(header).encode(), np.uint8)
    return safetensors.numpy.save({_HEADER: encoded, **learner.state()})


def _lost_attributes(learner: Learner, fresh: Learner) -> list[str]:
    def is_as_built(name: str) -> bool:
        try:
            return pickle.dumps(getattr(learner, name)) == pickle.dumps(getattr(fresh, name))
        except (AttributeError, TypeError, pickle.PicklingError):
            return False

    declared = {*learner.declared("kept"), *learner.declared("unsaved")}
    return [name for name in vars(learner) if name not in declared and not is_as_built(name)]


def load_learner(
    content: bytes,
    backend: Backend | None = None,
    fitter: Fitter | None = None,
    method: Method | None = None,
) -> tuple[Method, Learner, dict[str, Any]]:
    """The saved method, learner and extra. Another `method` may take over a start it shares."""
    try:
        arrays = safetensors.numpy.load(content)
        header = json.loads(arrays[_HEADER].tobytes())
    except (safetensors.SafetensorError, KeyError) as error:
        raise UserError(f"This is not a saved learner, or it is damaged ({error}).") from error
    if header["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"This learner was saved in format {header['format_version']}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade couq-dist."
        )
    method = method or resolve(header["method"], header["settings"])
    learner = method.build(header["seed"], backend, fitter)
    learner.load(arrays, learner.backend)
    return method, learner, header["extra"]
