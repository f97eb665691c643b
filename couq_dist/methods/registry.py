"""Methods by name."""

import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from pydantic import ValidationError

from couq_dist.compute.backend import Backend
from couq_dist.compute.fitter import Fitter
from couq_dist.errors import UserError, suggest
from couq_dist.io.settings import explain
from couq_dist.methods.ccic import Ccic
from couq_dist.methods.couq import Couq, CouqUnsupervised
from couq_dist.methods.dfm import Dfm, IncDfm
from couq_dist.methods.gbcl import Gbcl
from couq_dist.methods.learner import Learner
from couq_dist.methods.nearest_mean import NearestMean
from couq_dist.methods.parts.settings import Settings
from couq_dist.methods.propagation import Propagation
from couq_dist.methods.replay import Oracle, RandomQueries
from couq_dist.methods.spreading import Spreading
from couq_dist.methods.uncertainty import PseudoUncertaintyReplay, UncertaintyReplay
from couq_dist.methods.user_code import UserCode, make_importable, source_digest

Base = TypeVar("Base", bound=type[Any])

# A name is a learner and the settings that the name implies.
METHODS: dict[str, tuple[type[Learner], dict[str, Any]]] = {
    "propagation": (Propagation, {}),
    "couq": (Couq, {}),
    "couq_unsupervised": (CouqUnsupervised, {}),
    "dfm": (Dfm, {}),
    "incdfm": (IncDfm, {}),
    "er_entropy": (UncertaintyReplay, {"measure": "entropy"}),
    "er_margin": (UncertaintyReplay, {"measure": "margin"}),
    "er_softmax": (UncertaintyReplay, {"measure": "softmax"}),
    "pseudo_er_entropy": (PseudoUncertaintyReplay, {"measure": "entropy"}),
    "pseudo_er_margin": (PseudoUncertaintyReplay, {"measure": "margin"}),
    "pseudo_er_softmax": (PseudoUncertaintyReplay, {"measure": "softmax"}),
    "typiclust": (Spreading, {"query": "typiclust", "new_share": 1, "old_share": 1}),
    "maxherding": (Spreading, {"query": "maxherding"}),
    "nearest_mean": (NearestMean, {}),
    "gbcl": (Gbcl, {}),
    "ccic": (Ccic, {}),
    "random": (RandomQueries, {}),
    "oracle": (Oracle, {}),
}


@dataclass(frozen=True)
class Method:
    """A learner's class with all its settings resolved."""

    name: str
    learner: type[Learner]
    settings: Settings
    source: str | None = None  # the digest of a user's own code

    @property
    def uses_budget(self) -> bool:
        return self.learner.uses_budget

    def identity(self) -> dict[str, Any]:
        """All that the method's results depend on, as JSON."""
        return {
            "name": self.name,
            "settings": self.settings.model_dump(mode="json"),
            "revision": self.learner.revision,
            "source": [self.source] if self.source else [],
        }

    def start_identity(self) -> dict[str, Any]:
        """All that task 0 depends on. Methods that start alike have the same value."""
        identity, learner = self.identity(), self.learner
        starter = next(base for base in learner.__mro__ if "learn_start" in vars(base))
        if identity["source"] or "start_settings" not in vars(starter):
            return identity
        return {
            "code": [starter.__name__, learner.predict.__qualname__, learner.revision],
            "settings": self.settings.model_dump(mode="json", include=set(learner.start_settings)),
        }

    def build(
        self, seed: int, backend: Backend | None = None, fitter: Fitter | None = None
    ) -> Learner:
        return self.learner(self.settings, seed, backend or Backend(), fitter or Fitter())


def learner_class(name: str, folder: str = ".") -> type[Learner]:
    if ":" in name:
        return import_subclass(name, folder, Learner, "method")
    if name not in METHODS:
        raise UserError(f"There is no method {name!r}. {suggest(name, METHODS)}")
    return METHODS[name][0]


def resolve(
    name: str | type[Learner], options: Mapping[str, Any] | None = None, folder: str = "."
) -> Method:
    """A built-in name, a `module:Class` from `folder` or Python's path, or the class itself."""
    if isinstance(name, str):
        learner, source = learner_class(name, folder), source_digest(name, folder)
    else:
        learner, source, name = name, None, f"{name.__module__}:{name.__qualname__}"
    implied = METHODS[name][1] if name in METHODS else {}
    try:
        settings = learner.settings_model(**{**implied, **(options or {})})
    except ValidationError as error:
        raise UserError(f"{name}: {explain(error, {'': learner.settings_model})}") from None
    return Method(name, learner, settings, source)


def import_own(name: str, folder: str, what: str) -> Any:
    """What a user's `module:name` stands for. Messages call it `what`."""
    module, _, attribute = name.partition(":")
    code = UserCode.find(name, folder)
    make_importable([code] if code else [])
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UserError(
            f"The {what} {name!r} cannot be loaded: {error}. Write it as module:Class, and put "
            "the module beside the config (or, without one, in this folder), or install it."
        ) from error


def import_subclass(name: str, folder: str, base: Base, what: str) -> Base:
    found = import_own(name, folder, what)
    if not (inspect.isclass(found) and issubclass(found, base)):
        raise UserError(f"The {what} {name!r} must be a subclass of couq_dist.{base.__name__}.")
    if inspect.isabstract(found):
        missing = " and ".join(sorted(vars(found)["__abstractmethods__"]))
        raise UserError(f"The {what} {name!r} must implement {missing}.")
    return cast(Base, found)
