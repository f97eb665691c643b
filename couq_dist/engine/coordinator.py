"""The actor that takes a trial through its tasks and iterations, and then takes the next trial."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray import cloudpickle, tune
from ray.exceptions import RayError, RayTaskError

from couq_dist.compute.backend import Backend, Device
from couq_dist.compute.fitter import Fitter, Library
from couq_dist.engine.cluster.internals import name_this_process
from couq_dist.engine.cluster.resources import TrialResources
from couq_dist.engine.fit_actors import ActorFitter
from couq_dist.engine.node_copies import SharedFeatures
from couq_dist.engine.trial_run import Inputs, StepRecord, describe, limit_threads, run_trial
from couq_dist.errors import UserError
from couq_dist.experiment.plan import PlannedTrial
from couq_dist.experiment.records import AXES, TOTALS, IterationRecord, TaskRecord
from couq_dist.io.location import StorageError
from couq_dist.methods.user_code import UserCode, make_importable
from couq_dist.results.schemas import Row
from couq_dist.results.store import ResultStore

# A report costs a round trip to the driver, during which the trial stands still.
_SECONDS_BETWEEN_REPORTS = 2.0


@dataclass(frozen=True)
class SweepContext:
    """What all of a sweep's trials share."""

    name: str
    store: ResultStore
    device: Device
    library: Library
    code: Sequence[UserCode]
    features: Mapping[str, SharedFeatures]  # both by the key of the features
    resources: Mapping[str, TrialResources]
    reports_every_task: bool


@dataclass(frozen=True)
class Report:
    """What a trial has done since its last result."""

    records: Sequence[StepRecord]
    row: Row | None  # once the trial has ended, well or badly
    measures: Mapping[str, float]  # those of the result, without the numbers that Tune adds


def tune_config(trial: PlannedTrial) -> dict[str, Any]:
    """A trial's parameters, as Tune and the trackers see them."""
    return {
        "trial": str(trial),
        **{axis: getattr(trial, axis) for axis in AXES},
        "settings": trial.setup["settings"],
        "protocol": trial.setup["protocol"],
        "features": trial.features,
        "key": trial.key,
    }


class Coordinator(tune.Trainable):
    """A trial's own error ends that trial. A lost process, node or store raises, to be retried.

    A result has the latest task's measures as `task/<name>`, and the last also the trial's own.
    Its `report` is for the watchers.
    A `mistake` is one that no trial can get past.
    """

    def setup(self, config: dict[str, Any], sweep: SweepContext, trials: bytes) -> None:  # type: ignore[override]
        """`trials` come pickled, since they may refer to classes in `sweep.code`."""
        self._sweep, self._pickled_trials = sweep, trials
        self._trials: dict[str, PlannedTrial] = {}
        self._resources: TrialResources | None = None
        self.reset_config(config)

    def __repr__(self) -> str:
        return f"coordinator of {self._sweep.name}"

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # Tune moves each trial to a folder of its own, where a user's relative paths would break.
        os.chdir(os.environ.get("TUNE_ORIG_WORKING_DIR", "."))
        self._events: Iterator[StepRecord | Row] | None = None
        self._task = 0
        return True

    def step(self) -> dict[str, Any]:
        if self._events is None:
            try:
                self._trial = self._find_trial(self.config["key"])
                self._events = self._run(self._sweep.features[self._trial.features].open())
            except UserError as error:
                if _is_transient(error):
                    raise
                return {"mistake": str(error), "done": True}
        records, row = self._advance(self._events)
        measures = {}
        if tasks := [record for record in records if isinstance(record, TaskRecord)]:
            self._task, values = tasks[-1].task, vars(tasks[-1]) | tasks[-1].measures
            measures = {f"task/{name}": values[name] for name in values if name != "task"}
        if row:
            measures |= {name: row.get(name) for name in (*self._trial.measures, *TOTALS)}
        numbers = {name: v for name, v in measures.items() if isinstance(v, int | float)}
        report = Report(records, row, numbers)
        return {**numbers, "report": report, "training_iteration": self._task, "done": bool(row)}

    def _find_trial(self, key: str) -> PlannedTrial:
        if not self._trials:
            worker, output = f"the worker at {ray.util.get_node_ip_address()}", self._sweep.store
            if not (output.location / "run.json").exists():
                raise UserError(
                    f"output: {worker} cannot see {output.location}. On a cluster, give a "
                    "folder that every node mounts, or an s3:// or gs:// URI."
                )
            make_importable(self._sweep.code)
            try:
                self._trials = cloudpickle.loads(self._pickled_trials)
            except ImportError as error:
                raise UserError(
                    f"methods: {worker} cannot import them: {error}. Install it there."
                ) from None
        return self._trials[key]

    def _advance(self, events: Iterator[StepRecord | Row]) -> tuple[list[StepRecord], Row | None]:
        records: list[StepRecord] = []
        deadline = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        name_this_process(f"ray::Coordinator {self._trial}")
        try:
            for event in events:
                if isinstance(event, dict):
                    return records, event
                records.append(event)
                name_this_process(f"ray::Coordinator {self._trial}, {_next_step(event)}")
                is_wanted = self._sweep.reports_every_task and isinstance(event, TaskRecord)
                if is_wanted or time.monotonic() > deadline:
                    break
        except (Exception, SystemExit) as error:
            if _is_transient(error):
                raise
            return records, self._sweep.store.write_failed(self._trial.cell, describe(error))
        return records, None

    def _run(self, inputs: Inputs) -> Iterator[StepRecord | Row]:
        sweep, trial = self._sweep, self._trial
        backend, resources = Backend(sweep.device), sweep.resources[trial.features]
        if resources != self._resources:
            self._resources = resources
            limit_threads(resources.threads)
            self._fitter = (
                ActorFitter(sweep.name, resources, backend, sweep.library)
                if resources.fit_actors
                else Fitter(sweep.library)
            )
        if isinstance(self._fitter, ActorFitter):
            self._fitter.trial = str(trial)
        yield from run_trial(trial, inputs, sweep.store, backend, self._fitter)


def _is_transient(error: BaseException) -> bool:
    """Whether the fault lies with an actor, a node or the storage, and not with the trial."""
    lost = isinstance(error, RayError) and not isinstance(error, RayTaskError)
    return lost or isinstance(error, StorageError)


def _next_step(record: StepRecord) -> str:
    if isinstance(record, IterationRecord):
        return f"task {record.task} iteration {record.iteration + 1}"
    return f"task {record.task + 1} iteration 0"
