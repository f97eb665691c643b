"""A learner between tasks as one safetensors file: a checkpoint, or a deployed model."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from couq_dist.compute.backend import Backend, to_host
from couq_dist.compute.fitter import Fitter
from couq_dist.errors import UserError
from couq_dist.io.formats import LEARNERS
from couq_dist.io.keys import content_key, digest
from couq_dist.methods.learner import Learner
from couq_dist.methods.migration import from_format_1, method_of_format_1
from couq_dist.methods.registry import Method, resolve

Arrays = Mapping[str, NDArray[Any]]

_HEADER = "header.json"  # a tensor, since safetensors reads its own metadata only from a path


class UnsavedState(UserError):
    """A learner holds something that loading it would not bring back."""


class DamagedState(UserError):
    """A file is not the learner that was saved in it."""


class Saved(NamedTuple):
    method: Method
    learner: Learner
    extra: dict[str, Any]


def save_learner(method: Method, learner: Learner, extra: Mapping[str, Any] | None = None) -> bytes:
    """The learner with `extra`, whose values are JSON or arrays."""
    if learner.in_task:
        raise ValueError("A learner is saved between tasks, and this one is within a task.")
    values = {path: getattr(owner, name, None) for path, owner, name in learner.slots()}
    arrays = {path: _array(value) for path, value in values.items() if value is not None}
    lost = [path for path, array in arrays.items() if array.dtype.kind not in "biuf"]
    if lost := [*lost, *learner.lost(method.build(learner.seed, learner.backend, learner.fitter))]:
        raise UnsavedState(
            f"{method.name} cannot be saved without losing {', '.join(lost)}. Name each in its "
            "class's `kept`, as an array or a number, or in `unsaved` if the method does without."
        )
    extra = extra or {}
    arrays |= {f"extra/{k}": _array(v) for k, v in extra.items() if isinstance(v, np.ndarray)}
    header = {
        "format_version": LEARNERS.version,
        "method": method.name,
        "settings": method.settings.model_dump(mode="json"),
        "seed": learner.seed,
        "unset": [path for path, value in values.items() if value is None],
        "extra": {name: value for name, value in extra.items() if f"extra/{name}" not in arrays},
    }
    encoded = json.dumps({**header, "checksum": _checksum(header, arrays)}).encode()
    return safetensors.numpy.save({_HEADER: np.frombuffer(encoded, np.uint8), **arrays})


def load_learner(
    content: bytes,
    backend: Backend | None = None,
    fitter: Fitter | None = None,
    method: Method | None = None,
    file: object = "The saved learner",
) -> Saved:
    """All that was saved, or an error that names `file`.

    Another `method` may take over a start that it shares. Floating arrays of the learner come
    back on the back end's device, and all others on the host.
    """
    try:
        arrays = safetensors.numpy.load(content)
        header = json.loads(arrays.pop(_HEADER).tobytes())
        version = int(header["format_version"])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise DamagedState(f"{file} is damaged, or is no saved learner ({error}).") from error
    LEARNERS.check(version, file)
    if version > 1 and header.pop("checksum", None) != _checksum(header, arrays):
        raise DamagedState(f"{file} is damaged: it does not match its checksum.")
    takes_over = method is not None and method.name != header["method"]
    method = method or resolve(header["method"], header["settings"])
    method = method_of_format_1(method) if version == 1 else method
    learner = method.build(header["seed"], backend, fitter)
    unset = from_format_1(arrays, learner) if version == 1 else header["unset"]
    for path, owner, name in learner.slots():
        if (value := arrays.get(path)) is not None:
            restored = learner.backend.xp.asarray(value) if value.dtype.kind == "f" else value
            setattr(owner, name, restored if value.ndim else value.item())
        elif path in unset:
            setattr(owner, name, None)
        elif not takes_over:
            raise DamagedState(f"{file} lacks `{path}`: it is damaged, or its method has changed.")
    extra = {k.removeprefix("extra/"): v for k, v in arrays.items() if k.startswith("extra/")}
    return Saved(method, learner, header["extra"] | extra)


def _array(value: Any) -> NDArray[Any]:
    try:
        return np.asarray(to_host(value), order="C")
    except ValueError:  # a ragged list
        return np.asarray(None)


def _checksum(header: Mapping[str, Any], arrays: Arrays) -> str:
    contents = {
        name: [array.dtype.str, array.shape, digest(array.tobytes()).hex()]
        for name, array in arrays.items()
    }
    return content_key(header, contents)
