"""A method's entry in a config becomes one variant for each combination of its listed values."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from pydantic import ValidationError

from couq_dist.errors import UserError, suggest
from couq_dist.experiment.config import MethodConfig
from couq_dist.methods import METHODS, Method, resolve
from couq_dist.methods.parts.settings import Settings
from couq_dist.methods.registry import learner_class

MOST_TRIALS = 100_000


class Variant(NamedTuple):
    label: str
    varied: dict[str, Any]  # its value of each listed setting
    method: Method


def variants_of(entry: MethodConfig, defaults: Mapping[str, Any], folder: str) -> list[Variant]:
    """`defaults` are a data set's settings, of which the method takes those that it has."""
    model = learner_class(entry.name, folder).settings_model
    options = {k: v for k, v in defaults.items() if k in model.model_fields} | entry.options
    axes = {name: options[name] for name in _listed_settings(model, options)}
    if (count := math.prod(map(len, axes.values()))) > MOST_TRIALS:
        raise UserError(f"its lists make {count:,} variants. A sweep takes {MOST_TRIALS:,} trials.")
    variants = []
    for values in product(*axes.values()):
        method = resolve(entry.name, options | dict(zip(axes, values, strict=True)), folder)
        settings = method.settings.model_dump(mode="json")
        varied = {name: settings[name] for name in axes}
        text = ", ".join(f"{name}={value}" for name, value in zip(axes, values, strict=True))
        variants.append(Variant(f"{entry.label} ({text})" if axes else entry.label, varied, method))
    return variants


def _listed_settings(model: type[Settings], options: Mapping[str, Any]) -> list[str]:
    """A list is an axis, unless the setting takes that list as its one value."""
    try:
        model(**options)
    except ValidationError as error:
        refused = {mistake["loc"][0] for mistake in error.errors() if mistake["loc"]}
        return [k for k, v in options.items() if k in refused and isinstance(v, list) and v]
    return []


def check_dataset_settings(
    settings: Mapping[str, Any], entries: Sequence[MethodConfig], folder: str
) -> None:
    def names(methods: Sequence[str]) -> set[str]:
        return {n for m in methods for n in learner_class(m, folder).settings_model.model_fields}

    known = names([entry.name for entry in entries])
    for name in settings.keys() - known - names(list(METHODS)):
        raise UserError(f"no method has a setting {name!r}. {suggest(name, known)}")
