"""One planned trial, from its last checkpoint to its stored result. It needs no Ray."""

import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from couq_dist.compute.backend import Backend
from couq_dist.compute.fitter import Fitter
from couq_dist.data.features import FeatureSet, group_codes
from couq_dist.errors import UserError
from couq_dist.experiment.plan import Plan, PlannedTrial, errors_located
from couq_dist.experiment.records import IterationRecord, TaskRecord
from couq_dist.experiment.stream import Stream
from couq_dist.experiment.trial import Trial
from couq_dist.io.keys import content_key
from couq_dist.io.location import Location
from couq_dist.methods.saved import DamagedState, UnsavedState
from couq_dist.results.schemas import Row
from couq_dist.results.store import ResultStore

StepRecord = TaskRecord | IterationRecord

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_SUFFIX = ".trial-checkpoint"


@dataclass(frozen=True)
class Inputs:
    """A feature set as arrays alone. Trials share `vectors`, and none may change it."""

    vectors: NDArray[np.float32]
    labels: NDArray[np.int64]
    is_test: NDArray[np.bool_] | None
    names: Sequence[str]
    ids: Sequence[str]
    groups: NDArray[np.int64] | None

    @classmethod
    def load(cls, feature_set: FeatureSet) -> "Inputs":
        features = feature_set.load()
        features.vectors.flags.writeable = False
        labels, names = features.samples.encode()
        groups = group_codes(features.samples)
        return cls(features.vectors, labels, features.is_test, names, features.ids, groups)

    def stream(self, trial: PlannedTrial) -> Stream:
        return Stream(
            self.labels, trial.protocol, trial.seed, self.is_test, self.names, self.ids, self.groups
        )


def limit_threads(threads: int) -> None:
    """For the rest of this process: the libraries that are loaded, and those to come."""
    for name in THREAD_VARIABLES:
        os.environ[name] = str(threads)
    threadpool_limits(threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)


def run_trial(
    planned: PlannedTrial, inputs: Inputs, store: ResultStore, backend: Backend, fitter: Fitter
) -> Iterator[StepRecord | Row]:
    """Yield each record, and last the trial's stored row.

    Each task ends with a checkpoint. That of task 0 is named after what determines it, so that
    trials which differ only in what comes later take it from whichever of them ran first.
    """
    stream, method, measures = inputs.stream(planned), planned.resolved_method, planned.measures
    trial = Trial(inputs.vectors, stream, method, planned.budget, backend, fitter, measures)
    latest = _checkpoint(store, planned.key)
    start = _checkpoint(store, content_key(planned.start_scope, trial.start_identity()))
    for file in (latest, start):
        with suppress(FileNotFoundError, DamagedState):  # then its tasks run again
            trial.restore(file.read())
            yield trial.tasks[-1]
            break
    while not trial.finished:
        record = trial.step()
        if isinstance(record, TaskRecord) and not trial.finished:
            with suppress(UnsavedState):  # then a restart repeats the task
                (latest if record.task else start).write(trial.checkpoint())
        yield record
    row = store.write_done(planned.cell, trial.tasks, trial.iterations, measures)
    latest.delete()
    yield row


def describe(error: BaseException) -> str:
    """One line that says what went wrong and, unless it is a user's mistake, the traceback."""
    if isinstance(error, UserError):
        return str(error)
    cause = getattr(error, "cause", None) or error  # Ray wraps what an actor raised
    headline = f"{type(cause).__name__}: {cause}".splitlines()[0]
    return f"{headline}\n\n{''.join(traceback.format_exception(error))}"


def _checkpoint(store: ResultStore, key: str) -> Location:
    return store.location / "checkpoints" / f"{key}{_SUFFIX}"


def begin_run(plan: Plan) -> ResultStore:
    """The store of the plan's output, with this grid as its current one."""
    config, store = plan.config, ResultStore(plan.config.output)
    with errors_located(config, "output"):
        cells, measures = [trial.cell for trial in plan.trials], plan.trials[0].measures
        store.begin(config.name, config.model_dump(mode="json"), cells, measures)
    return store


def end_run(plan: Plan) -> None:
    """Write the flat tables and, if no trial is left to resume, remove the checkpoints."""
    store = ResultStore(plan.config.output)
    store.end()
    if store.finished() >= {trial.key for trial in plan.trials}:
        for file in (store.location / "checkpoints").children():
            if file.name.endswith(_SUFFIX):
                file.delete()
