"""Settings as users give them: `KEY=VALUE`, and one sentence for a value that is refused."""

from collections.abc import Mapping
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from couq_dist.errors import UserError, suggest


def parse_setting(text: str) -> tuple[str, Any]:
    """The key and the YAML value of one `--set`."""
    key, has_value, value = text.partition("=")
    if not has_value:
        raise UserError(f"--set {key}: write it as KEY=VALUE, such as buffer=5000.")
    try:
        return key.strip(), yaml.safe_load(value)
    except yaml.YAMLError:
        raise UserError(f"--set {key}: {quoted(value)} is not a YAML value.") from None


def explain(invalid: ValidationError, models: Mapping[str, type[BaseModel]]) -> str:
    """The first mistake. `models` has the model under each key, and the whole one under "".

    A mistyped key comes first, since it also makes the real one missing.
    """
    error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    place, given = error["loc"], quoted(error["input"])
    if place and place[-1] == "literal['auto']":
        place, problem = place[:-1], f"{given} is neither 'auto' nor a usable count"
    elif error["type"] == "extra_forbidden":
        parent = ["", *(part for part in place[:-1] if part in models)][-1]
        problem = f"unknown key. {suggest(str(place[-1]), models[str(parent)].model_fields)}"
    elif error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    else:
        problem = {
            "missing": "this key is required",
            "model_type": f"give keys and values, such as {{name: …}}, not {given}",
            "too_short": "list at least one",
        }.get(error["type"], f"{error['msg']}, not {given}")
    sentence = problem if problem.endswith((".", "?")) else f"{problem}."
    return f"{'.'.join(map(str, place))}: {sentence}" if place else sentence


def quoted(value: object) -> str:
    return "this value" if "://" in str(value) else repr(value)  # a URI may hold a secret
