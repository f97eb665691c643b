"""A sweep's config: its model, and reading it from YAML. Nothing here touches the data."""

import copy
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    create_model,
    model_validator,
)

from couq_dist.data.backbone import DEFAULT_BACKBONE, Backbone
from couq_dist.data.source import Source
from couq_dist.errors import UserError, suggest
from couq_dist.experiment.protocols import BaseProtocol, protocol_class
from couq_dist.experiment.search import Search
from couq_dist.experiment.trackers import Tracker
from couq_dist.io.location import Location, Place
from couq_dist.io.settings import explain, parse_setting, quoted

T = TypeVar("T")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple | range) else [value]


def checked_budget(value: Any) -> float:
    with suppress(TypeError, ValueError):
        if 0 <= float(value) <= 1 or (float(value) > 1 and float(value).is_integer()):
            return float(value)
    raise ValueError(
        f"{quoted(value)} is not a share of the pool, nor a count. "
        "Write 0.05 for 5%, or 20 for 20 labels"
    )


def _folder_name(name: str) -> str:
    if name.strip(". ") == "" or "/" in name or "\\" in name:
        raise ValueError(f"{quoted(name)} cannot name a folder. Use `output` to choose a place")
    return name


Axis = Annotated[tuple[T, ...], BeforeValidator(_as_list), Field(min_length=1)]


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class DatasetConfig(_Model, Source):
    """Where a data set comes from, its protocol and, as further keys, that protocol's settings."""

    model_config = ConfigDict(extra="allow")

    name: str
    protocol: str = "open_world"
    evaluation: Literal["test", "validation"] = "test"
    backbone: Backbone | None = None
    """Replaces `backbones` for these images, or says what made these embeddings."""
    settings: dict[str, Any] = {}
    """Defaults on this data set, for every method that has the setting."""

    def anchored(self, folder: Place) -> Self:
        backbone = self.backbone and self.backbone.anchored(folder)
        return super().anchored(folder).model_copy(update={"backbone": backbone})

    def source(self) -> Source:
        return Source(**self.model_dump(include=set(Source.model_fields)))

    def build_protocol(
        self, increment: int | None = None, folder: str = ".", where: str = ""
    ) -> BaseProtocol:
        """The protocol, perhaps at another increment. Messages put `where` before a key."""
        fields = {**(self.model_extra or {}), "evaluation": self.evaluation}
        try:
            model = protocol_class(self.protocol, folder)
            return model.model_validate(fields | ({"increment": increment} if increment else {}))
        except UserError as error:
            raise UserError(f"{where}protocol: {error}") from None
        except ValidationError as error:
            keys = create_model("Keys", __base__=(DatasetConfig, model))
            raise UserError(where + explain(error, {"": keys})) from None


class MethodConfig(_Model):
    """A method's name, the label that tables show, and, as further keys, its settings."""

    model_config = ConfigDict(extra="allow")

    name: str
    label: str

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        value = {"name": value} if isinstance(value, str) else value
        return {"label": value.get("name"), **value} if isinstance(value, Mapping) else value

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class SweepConfig(_Model):
    """The grid is datasets × backbones × methods × budgets × increments × seeds.

    Its fields are the keys of a config file, and `load_config` makes one.

    Examples
    --------
    >>> config = load_config("my.yaml")  # doctest: +SKIP
    >>> sweep(config, overrides=["seeds=[0, 1]"])  # doctest: +SKIP
    """

    name: Annotated[str, AfterValidator(_folder_name)]
    output: str
    datasets: Axis[DatasetConfig]
    backbones: Axis[Backbone] = (DEFAULT_BACKBONE,)
    methods: Axis[MethodConfig] = (MethodConfig(name="couq", label="couq"),)
    budgets: Axis[Annotated[float, BeforeValidator(checked_budget)]] = (0.0125,)
    increments: Axis[PositiveInt] | None = None
    seeds: Axis[NonNegativeInt] = (0,)
    measures: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    """The user's own, each as `module:name`."""
    evaluation: Literal["test", "validation"] = "test"
    feature_store: str | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Literal["auto"] | PositiveInt = "auto"
    trials_per_gpu: Literal["auto"] | Annotated[int, Field(ge=1, le=64)] = "auto"
    fit_actors: Literal["auto"] | NonNegativeInt = "auto"
    fit_library: Literal["native", "cuml"] = "native"
    search: Search | None = None
    trackers: Annotated[tuple[Tracker, ...], BeforeValidator(_as_list)] = ()
    folder: str = "."
    """Where relative inputs and the modules of a user's own methods are looked for."""
    origin: str = "config"
    """What messages call this config."""

    @property
    def own_parts(self) -> list[str]:
        """The user's methods, protocols and measures, each as `module:name`."""
        names = [*(m.name for m in self.methods), *(d.protocol for d in self.datasets)]
        return [name for name in [*names, *self.measures] if ":" in name]

    @model_validator(mode="before")
    @classmethod
    def _fill_datasets(cls, fields: Any) -> Any:
        """Hand the sweep's own settings down to the data sets that lack them."""
        if not isinstance(fields, Mapping) or "datasets" not in fields:
            return fields
        inherited = {"evaluation": fields["evaluation"]} if "evaluation" in fields else {}
        if fields.get("increments"):
            inherited["increment"] = _as_list(fields["increments"])[0]
        datasets = [
            {**inherited, **dataset} if isinstance(dataset, Mapping) else dataset
            for dataset in _as_list(fields["datasets"])
        ]
        return {**fields, "datasets": datasets}

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        axes = {
            "datasets": ([d.name for d in self.datasets], "Give each its own `name`"),
            "backbones": ([b.title for b in self.backbones], "Give each its own `label`"),
            "methods": ([m.label for m in self.methods], "Give each its own `label`"),
            "budgets": (self.budgets, "List it once"),
            "increments": (self.increments or (), "List it once"),
            "seeds": (self.seeds, "List it once"),
        }
        for axis, (values, fix) in axes.items():
            for value, count in Counter(values).items():
                if count > 1:
                    raise ValueError(f"{axis}: {value!r} is listed {count} times. {fix}")
        return self


_MODELS: dict[str, type[BaseModel]] = {
    "": SweepConfig,
    "datasets": DatasetConfig,
    "backbones": Backbone,
    "backbone": Backbone,
    "search": Search,
    "trackers": Tracker,
}
ConfigLike = Place | Mapping[str, Any] | SweepConfig


def load_config(
    config: ConfigLike,
    overrides: Sequence[str] = (),
    output: Place | None = None,
) -> SweepConfig:
    """A checked config with absolute paths, from a YAML file or from the same fields in a dict.

    What a sweep reads is relative to the file, and what it writes to the working folder.

    Parameters
    ----------
    config : path, dict or SweepConfig
    overrides : sequence of str
        Each is `KEY=VALUE`, with a YAML value and a dotted key, in which a list's item goes by its
        position or name.
    output : path or URI, optional
        In place of the config's `output`.

    Examples
    --------
    >>> load_config("my.yaml", ["datasets.eurosat.drift=0.1"]).seeds  # doctest: +SKIP
    (0,)
    """
    if isinstance(config, SweepConfig):
        fields = config.model_dump(mode="json")
        for dataset in fields["datasets"]:
            if dataset["evaluation"] == config.evaluation:  # inherited, so an override reaches it
                del dataset["evaluation"]
    elif isinstance(config, Mapping):
        fields = {"name": "sweep", **copy.deepcopy(dict(config))}
    else:
        fields = _read_file(Path(config).expanduser())
    origin = fields.get("origin", "config")
    for override in overrides:
        _override(fields, override)
    fields["output"] = output or fields.get("output") or f"runs/{fields['name']}"
    try:
        loaded = _with_absolute_paths(SweepConfig.model_validate(_paths_as_text(fields)))
        for index, dataset in enumerate(loaded.datasets):
            if ":" not in dataset.protocol:  # a user's module is imported with the plan
                dataset.build_protocol(where=f"datasets.{index}.")
        return loaded
    except UserError as error:
        raise UserError(f"{origin}: {error}") from None
    except ValidationError as error:
        raise UserError(f"{origin}: {explain(error, _MODELS)}") from None


def _paths_as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _paths_as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_paths_as_text(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class _Loader(yaml.SafeLoader):
    """YAML lets the last of two equal keys win, which would drop a part of the grid unseen."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = [key for key, _ in node.value]
        for index, key in enumerate(keys):
            if key.value in (earlier.value for earlier in keys[:index]):
                problem = f"the key {key.value!r} is given twice. Keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return node


def _read_file(file: Path) -> dict[str, Any]:
    try:
        fields = yaml.load(file.read_bytes(), _Loader)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Give the path of a YAML config.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{file}{line}: this is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise UserError(f"{file} is not text. Give a YAML config, saved as UTF-8.") from None
    if not isinstance(fields, dict):
        raise UserError(f"{file} holds no settings. A config has keys such as `datasets`.")
    folder = file.absolute().parent / str(fields.get("folder", ""))
    return {"name": file.stem, "origin": str(file), **fields, "folder": str(folder)}


def _override(fields: dict[str, Any], override: str) -> None:
    key, value = parse_setting(override)
    holder: Any = fields
    while True:
        slot, key = _slot(holder, key, override.partition("=")[0])
        if not key:
            holder[slot] = value
            return
        item = holder.get(slot, {}) if isinstance(holder, dict) else holder[slot]
        if holder is fields and slot in ("datasets", "backbones", "methods"):
            item = list(_as_list(item)) if item else []
        elif isinstance(item, str) and (isinstance(holder, list) or slot == "backbone"):
            item = {"name": item}
        holder[slot] = item = copy.copy(item)  # a YAML alias may share it with another key
        holder = item


def _slot(holder: Any, key: str, override: str) -> tuple[Any, str]:
    """Where the first part of a dotted key points, and the rest of the key."""
    first, _, rest = key.partition(".")
    if isinstance(holder, dict):
        return first, rest
    if not isinstance(holder, list):
        raise UserError(f"--set {override}: {holder!r} has no part {first!r}. Set it as a whole.")
    if first.isdecimal() and int(first) < len(holder):
        return int(first), rest
    names = [
        str(item.get("label") or item.get("name") if isinstance(item, dict) else item)
        for item in holder
    ]
    for name in sorted(names, key=len, reverse=True):  # a name may have dots of its own
        if f"{key}.".startswith(f"{name}."):
            return names.index(name), key[len(name) + 1 :]
    hint = suggest(first, names) if names else "Set the list as a whole."
    raise UserError(f"--set {override}: the config lists no {first!r}. {hint}")


def _with_absolute_paths(config: SweepConfig) -> SweepConfig:
    folder = Path(config.folder).expanduser().resolve()

    def located(place: str | None) -> str | None:
        return place and str(Location.of(place))

    for dataset in config.datasets:  # a URI with a secret must never reach a stored config
        located(dataset.path)
    for backbone in filter(None, [*config.backbones, *(d.backbone for d in config.datasets)]):
        located(backbone.weights)
    return config.model_copy(
        update={
            "folder": str(folder),
            "output": located(config.output),
            "feature_store": located(config.feature_store),
            "datasets": tuple(dataset.anchored(folder) for dataset in config.datasets),
            "backbones": tuple(backbone.anchored(folder) for backbone in config.backbones),
        }
    )
