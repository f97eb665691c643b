"""From a config to a checked grid of keyed trials. It needs no Ray, and does no work."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from itertools import product

from couq_dist.compute.backend import Device
from couq_dist.data.features import FeatureSet, group_codes
from couq_dist.data.loading import open_features
from couq_dist.errors import UserError
from couq_dist.experiment.config import DatasetConfig, SweepConfig
from couq_dist.experiment.measures import Measure, with_own
from couq_dist.experiment.protocols import BaseProtocol
from couq_dist.experiment.records import AXES, Cell, budget_text
from couq_dist.experiment.stream import Stream
from couq_dist.experiment.trial import REVISION
from couq_dist.experiment.variants import MOST_TRIALS, Variant, check_dataset_settings, variants_of
from couq_dist.io.keys import content_key
from couq_dist.io.text import rows_text
from couq_dist.methods import Method
from couq_dist.methods.user_code import UserCode, make_importable, source_digest


@dataclass(frozen=True, kw_only=True)
class PlannedTrial(Cell):
    """A cell of the grid, with all that a worker needs to run it."""

    features: str  # a key of `Plan.feature_sets`
    protocol: BaseProtocol
    resolved_method: Method
    measures: Mapping[str, Measure]
    start_scope: str  # what task 0 depends on, beyond what the trial itself knows

    def __str__(self) -> str:
        budget = None if self.budget is None else budget_text(self.budget)
        parts = (self.dataset, self.backbone, self.method, budget, f"+{self.increment}")
        return f"{' '.join(filter(None, parts))} seed {self.seed}"

    @property
    def cell(self) -> Cell:
        """The part that is stored."""
        return Cell(**{field.name: getattr(self, field.name) for field in fields(Cell)})


@dataclass(frozen=True, repr=False)
class Plan:
    """What a sweep is made of, and what is left of it."""

    config: SweepConfig
    device: Device
    feature_sets: Mapping[str, FeatureSet]
    code: Sequence[UserCode]
    """The user's files as they were when the trials were keyed."""
    trials: Sequence[PlannedTrial]
    finished: frozenset[str]
    """The keys that the store held already."""
    task_counts: Mapping[str, int]
    """For each key that has yet to run."""

    @property
    def pending(self) -> list[PlannedTrial]:
        """The trials to run: one for each key, however many cells share it."""
        return list({t.key: t for t in self.trials if t.key not in self.finished}.values())

    @property
    def pending_features(self) -> list[FeatureSet]:
        return [self.feature_sets[key] for key in dict.fromkeys(t.features for t in self.pending)]

    def title(self, features: FeatureSet) -> str:
        trial = next(trial for trial in self.trials if trial.features == features.key)
        return f"{trial.dataset} with {trial.backbone}"

    def outline(self) -> str:
        images = sum(features.missing for features in self.pending_features)
        finished = sum(trial.key in self.finished for trial in self.trials)
        return (
            f"{len(self.trials):,} trial{'s' * (len(self.trials) > 1)} on {self.device}, "
            f"{finished:,} finished, {len(self.pending):,} to run"
        ) + (f", after embedding {images:,} images" if images else "")

    def __str__(self) -> str:
        rows = [
            {**vars(trial), "status": "done" if trial.key in self.finished else "pending"}
            for trial in self.trials
        ]
        return f"{rows_text(rows, [*AXES, 'status'])}{self.outline()}."

    __repr__ = __str__


def user_code(config: SweepConfig) -> dict[str, UserCode]:
    """By `module:name`, for the parts that workers cannot be expected to have."""
    found = {name: UserCode.find(name, config.folder) for name in config.own_parts}
    return {name: code for name, code in found.items() if code and not code.is_installed}


def user_modules(config: SweepConfig) -> dict[str, bytes]:
    """The files of the user's own parts, by their path below the config's folder."""
    return dict(file for code in user_code(config).values() for file in code.files.items())


def check_methods(config: SweepConfig) -> dict[str, list[Variant]]:
    """The config's methods with their settings resolved, for each data set. It reads no data."""
    for name in config.own_parts:
        if name.startswith("__main__:"):
            raise UserError(
                f"{config.origin}: {name}: workers cannot import `__main__`. "
                "Move the class to a module."
            )
    make_importable(user_code(config).values())
    for entry in config.methods:
        with errors_located(config, f"methods.{entry.label}"):
            variants_of(entry, {}, config.folder)
    variants = {}
    for dataset in config.datasets:
        with errors_located(config, f"datasets.{dataset.name}.settings"):
            check_dataset_settings(dataset.settings, config.methods, config.folder)
            variants[dataset.name] = [
                variant
                for entry in config.methods
                for variant in variants_of(entry, dataset.settings, config.folder)
            ]
        for label, count in Counter(variant.label for variant in variants[dataset.name]).items():
            if count > 1:
                raise UserError(
                    f"{config.origin}: methods: {label!r} is listed {count} times. List it once."
                )
    return variants


def make_plan(
    config: SweepConfig, device: Device, feature_store: str | None = None, done: Iterable[str] = ()
) -> Plan:
    """Key every trial, and check all but the keys that are `done`. A mistake is a UserError."""
    if config.fit_library == "cuml" and device != "cuda":
        raise UserError(
            f"{config.origin}: fit_library: cuml needs a GPU, and the device is {device}. "
            "Use fit_library: native."
        )
    code, methods = user_code(config), check_methods(config)
    axes = (config.backbones, config.budgets, config.increments or [0], config.seeds)
    if (size := math.prod(map(len, axes)) * sum(map(len, methods.values()))) > MOST_TRIALS:
        raise UserError(
            f"{config.origin}: the grid has {size:,} trials, and a sweep takes {MOST_TRIALS:,}. "
            "Split it."
        )
    feature_sets: dict[str, FeatureSet] = {}
    trials: list[PlannedTrial] = []
    for dataset in config.datasets:
        with errors_located(config, f"datasets.{dataset.name}"):
            opened = _open(config, dataset, device, feature_store or config.feature_store)
        for backbone, features in opened.items():
            feature_sets.setdefault(features.key, features)
            trials += _grid(config, device, dataset, backbone, features.key, methods[dataset.name])
    finished = frozenset(done) & {trial.key for trial in trials}
    task_counts = _check(config, feature_sets, [t for t in trials if t.key not in finished])
    return Plan(config, device, feature_sets, [*code.values()], trials, finished, task_counts)


@contextmanager
def errors_located(config: SweepConfig, *field: str) -> Iterator[None]:
    """Put the file and the field before the message of a mistake."""
    try:
        yield
    except UserError as error:
        raise UserError(": ".join([config.origin, *field, str(error)])) from error


def _open(
    config: SweepConfig, dataset: DatasetConfig, device: Device, store: str | None
) -> dict[str | None, FeatureSet]:
    """A data set's features by the name of their backbone."""
    opened: dict[str | None, FeatureSet] = {}
    for backbone in [dataset.backbone] if dataset.backbone else config.backbones:
        features = open_features(dataset.source(), backbone, store=store, device=device)
        if not features.holds_images:
            maker = dataset.backbone or (features.recipe and features.recipe.backbone)
            return {maker.title if maker else None: features}
        opened[backbone.title] = features
    return opened


def _grid(
    config: SweepConfig,
    device: Device,
    dataset: DatasetConfig,
    backbone: str | None,
    features: str,
    variants: Sequence[Variant],
) -> Iterator[PlannedTrial]:
    """Seeds vary fastest, so trials that start together seldom both fit the same task 0."""
    with errors_located(config):
        protocols = [
            dataset.build_protocol(step, config.folder, f"datasets.{dataset.name}.")
            for step in config.increments or [None]
        ]
    with errors_located(config, "measures"):
        measures = with_own(config.measures, config.folder)
    own_measures = {name: source_digest(name, config.folder) for name in config.measures}
    protocol_source = source_digest(dataset.protocol, config.folder)
    protocol_name = {"name": dataset.protocol, "source": protocol_source}
    for label, varied, method in variants:
        scope = content_key(
            features, method.source, own_measures, device, config.fit_library, REVISION
        )
        identity = method.identity()
        budgets = config.budgets if method.uses_budget else (None,)
        for budget, protocol in product(budgets, protocols):
            setup = {
                "method": method.name,
                "settings": method.settings.model_dump(mode="json"),
                "protocol": protocol.model_dump(mode="json") | {"protocol": protocol_name},
                "code": [method.learner.revision, method.source],
                "device": device,
                "features": features,
                "revision": REVISION,
            }
            for seed in config.seeds:
                yield PlannedTrial(
                    key=content_key(scope, setup["protocol"], identity, budget, seed),
                    dataset=dataset.name,
                    backbone=backbone,
                    method=label,
                    budget=budget,
                    increment=protocol.largest_increment,
                    seed=seed,
                    setup=setup,
                    varied=varied,
                    features=features,
                    protocol=protocol,
                    resolved_method=method,
                    measures=measures,
                    start_scope=scope,
                )


def _check(
    config: SweepConfig, feature_sets: Mapping[str, FeatureSet], trials: Sequence[PlannedTrial]
) -> dict[str, int]:
    """Draw each stream from the labels alone. Returns the number of tasks by trial key."""
    by_features: dict[str, dict[tuple[str, int], list[PlannedTrial]]] = {}
    for trial in trials:
        streams = by_features.setdefault(trial.features, {})
        streams.setdefault((content_key(trial.setup["protocol"]), trial.seed), []).append(trial)
    task_counts = {}
    for key, streams in by_features.items():
        samples, labels = feature_sets[key].samples, None
        groups = group_codes(samples)
        for (_, seed), sharing in streams.items():
            with errors_located(config, f"datasets.{sharing[0].dataset}"):
                if labels is None:
                    labels, names = samples.encode()
                stream = Stream(
                    labels, sharing[0].protocol, seed, samples.is_test, names, samples.ids, groups
                )
            with errors_located(config, "budgets"):
                for trial in sharing:
                    stream.check_budget(trial.budget or 0, trial.dataset)
                    task_counts[trial.key] = len(stream.tasks)
            del stream  # or two would be held while the next is drawn
    return task_counts
