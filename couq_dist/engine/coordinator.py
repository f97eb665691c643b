"""The actor that takes a trial through its tasks and iterations, and then takes the next trial."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import ray
from ray import tune
from ray._raylet import setproctitle  # type: ignore[attr-defined]
from ray.exceptions import RayError, RaySystemError, RayTaskError

from couq_dist.compute.backend import Backend, Device
from couq_dist.compute.fitter import Fitter, Library
from couq_dist.engine.cluster.resources import TrialResources
from couq_dist.engine.fit_actors import ActorFitter
from couq_dist.engine.trial_run import Record, describe, limit_threads, run_trial
from couq_dist.experiment.plan import PlannedTrial
from couq_dist.experiment.records import IterationRecord
from couq_dist.io.location import StorageError
from couq_dist.methods.user_code import UserCode, make_importable
from couq_dist.results.store import ResultStore, Row

# A report costs a round trip to the driver, during which the trial stands still.
_SECONDS_BETWEEN_REPORTS = 2.0


@dataclass(frozen=True)
class PendingTrials:
    """All that a sweep's coordinators share. A trial's Tune config holds an index into `trials`."""

    store: ResultStore
    device: Device
    library: Library
    trials: Sequence[PlannedTrial]
    inputs: Mapping[str, "ray.ObjectRef[Any]"]  # both by the key of the features
    allotments: Mapping[str, TrialResources]


@dataclass(frozen=True)
class SweepRefs:
    """The part of a trial's Tune config that is the same for the whole sweep."""

    sweep: str
    code: "ray.ObjectRef[Sequence[UserCode]]"
    work: "ray.ObjectRef[PendingTrials]"

    def __deepcopy__(self, _: object) -> Self:
        return self  # copying a reference would pin the features for as long as Ray is connected


@dataclass(frozen=True)
class Report:
    """What a trial has done since it last reported."""

    records: Sequence[Record] = ()
    row: Row | None = None  # once the trial has ended, well or badly
    mistake: str | None = None  # one that no trial can get past


class Coordinator(tune.Trainable):
    """A trial's own error ends that trial. A lost process, node or store raises, to be retried."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(config["bundles"])

    def __repr__(self) -> str:
        return f"coordinator of {self.config['shared'].sweep}"

    def setup(self, config: dict[str, Any]) -> None:
        self._resources: TrialResources | None = None
        self._mistake = self._load_work(config["shared"])
        self.reset_config(config)

    def _load_work(self, shared: SweepRefs) -> str | None:
        """Returns what keeps this node from doing it, if anything."""
        worker = f"the worker at {ray.util.get_node_ip_address()}"
        make_importable(ray.get(shared.code))  # before `work`, which refers to its classes
        try:
            self._work: PendingTrials = ray.get(shared.work)
        except RaySystemError as error:
            return f"methods: {worker} cannot import them: {error.client_exc}. Install it there."
        if not (self._work.store.location / "run.json").exists():
            return (
                f"output: {worker} cannot see {self._work.store.location}. On a cluster, give a "
                "folder that every node mounts, or an s3:// or gs:// URI."
            )
        return None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # Tune moves each trial to a folder of its own, where a user's relative paths would break.
        os.chdir(os.environ.get("TUNE_ORIG_WORKING_DIR", "."))
        if not self._mistake:
            self._trial = self._work.trials[new_config["trial"]]
            self._events = self._run()
        return True

    def step(self) -> dict[str, Any]:
        report = Report(mistake=self._mistake) if self._mistake else self._advance()
        return {"report": report, "done": bool(report.row or report.mistake)}

    def _advance(self) -> Report:
        records: list[Record] = []
        deadline = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        setproctitle(f"ray::Coordinator {self._trial}")
        try:
            for event in self._events:
                if isinstance(event, dict):
                    return Report(records, row=event)
                records.append(event)
                setproctitle(f"ray::Coordinator {self._trial}, {_next_step(event)}")
                if time.monotonic() > deadline:
                    break
        except (Exception, SystemExit) as error:
            if _is_transient(error):
                raise
            return Report(records, self._work.store.write_failed(self._trial.cell, describe(error)))
        return Report(records)

    def _run(self) -> Iterator[Record | Row]:
        work, trial = self._work, self._trial
        backend, resources = Backend(work.device), work.allotments[trial.features]
        if resources != self._resources:
            self._resources = resources
            limit_threads(resources.threads)
            self._fitter = (
                ActorFitter(self.config["shared"].sweep, resources, backend, work.library)
                if resources.fit_actors
                else Fitter(work.library)
            )
        if isinstance(self._fitter, ActorFitter):
            self._fitter.trial = str(trial)
        inputs = ray.get(work.inputs[trial.features])
        yield from run_trial(trial, inputs, work.store, backend, self._fitter)


def _is_transient(error: BaseException) -> bool:
    """Whether the fault lies with an actor, a node or the storage, and not with the trial."""
    lost = isinstance(error, RayError) and not isinstance(error, RayTaskError)
    return lost or isinstance(error, StorageError)


def _next_step(record: Record) -> str:
    if isinstance(record, IterationRecord):
        return f"task {record.task} iteration {record.iteration + 1}"
    return f"task {record.task + 1} iteration 0"
