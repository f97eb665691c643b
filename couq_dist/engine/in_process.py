"""Run a plan's pending trials one after another in this process, where a debugger sees them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from couq_dist.compute.backend import Backend
from couq_dist.compute.fitter import Fitter
from couq_dist.engine.cluster.resources import choose_resources
from couq_dist.engine.cluster.startup import environment
from couq_dist.engine.trial_run import THREAD_VARIABLES, Inputs, describe, limit_threads, run_trial
from couq_dist.engine.watching import Watcher
from couq_dist.experiment.plan import Plan, PlannedTrial, errors_located
from couq_dist.results.store import ResultStore


def run_in_process(plan: Plan, watcher: Watcher) -> None:
    """The features must be extracted. A trial's error is stored, and then raised."""
    for features in plan.pending_features:
        with errors_located(plan.config):
            inputs = Inputs.load(features)
        machine = [{"CPU": cpu_count()}]
        resources = choose_resources(
            plan.config, plan.device, inputs.vectors.shape, len(plan.trials), machine
        )
        with _threads(resources.threads):
            for trial in plan.pending:
                if trial.features == features.key:
                    run_here(plan, trial, inputs, watcher)


def run_here(plan: Plan, trial: PlannedTrial, inputs: Inputs, watcher: Watcher) -> None:
    store = ResultStore(plan.config.output)
    events = run_trial(trial, inputs, store, Backend(plan.device), Fitter(plan.config.fit_library))
    while True:
        try:
            event = next(events)
        except Exception as error:
            watcher.finished(trial, store.write_failed(trial.cell, describe(error)))
            raise
        if isinstance(event, dict):
            return watcher.finished(trial, event)
        watcher.stepped(trial, event)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """As many as the trial would have on Ray, so that it rounds alike."""
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else cpu_count(only_physical_cores=True)
    with environment(dict.fromkeys(THREAD_VARIABLES, str(count))), threadpool_limits(count):
        limit_threads(count)
        try:
            yield
        finally:
            if torch := sys.modules.get("torch"):
                torch.set_num_threads(before)
