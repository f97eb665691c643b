"""Learners of format 1, which had no checksum, and did not list the values that were unset."""

from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.detector import Detector
from couq_dist.methods.propagation import PropagationSettings
from couq_dist.methods.registry import Method

# A value is unset while the array beside it that has this name is empty.
_SET_WITH = {
    **dict.fromkeys(("means", "bases"), "ranks"),
    "features": "labels",
    **dict.fromkeys(("mapper_centre", "mapper_weights", "centres"), "new_classes"),
}


def method_of_format_1(method: Method) -> Method:
    """With the novelty that it had, so that a stored model flags the samples that it did."""
    if not isinstance(method.settings, PropagationSettings):
        return method
    return replace(
        method, settings=method.settings.model_copy(update={"novelty_score": "distance"})
    )


def from_format_1(arrays: dict[str, NDArray[Any]], learner: Learner) -> list[str]:
    """Bring `arrays` up to date for this fresh learner, and list the paths that may be unset."""
    if "memory.marked" in arrays:
        arrays["memory.held_out"] = arrays.pop("memory.marked")
    own = {
        name
        for base in type(learner).__mro__
        if not base.__module__.startswith("couq_dist.")
        for name in vars(base).get("kept", ())
    }
    unset = ["task_threshold", "start_classes", "head.members", "head.density_weight", "head.gains"]
    unset += [f"detector.{name}" for name in Detector.kept]
    if getattr(learner.settings, "score", None) == "fre":
        unset.append("models.whitener")
    for path, _, name in learner.slots():
        beside = arrays.get(path.removesuffix(name) + _SET_WITH.get(name, "?"))
        if path.partition(".")[0] in own or (beside is not None and not len(beside)):
            unset.append(path)
    return unset
