"""Run a plan's pending trials on Ray Tune, each on a coordinator that is then reused."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ray import cloudpickle, tune

from couq_dist.engine import tuning
from couq_dist.engine.cluster import capacity
from couq_dist.engine.cluster.placement import resources_for
from couq_dist.engine.cluster.resources import TrialResources
from couq_dist.engine.coordinator import Coordinator, SweepContext, tune_config
from couq_dist.engine.node_copies import NodeCopies
from couq_dist.engine.trackers import Tracking
from couq_dist.engine.watching import Watcher
from couq_dist.errors import UserError
from couq_dist.experiment.plan import Plan, PlannedTrial, errors_located
from couq_dist.results.store import ResultStore

ATTEMPTS = 5
# Tune holds every trial of a `fit` in memory, and looks through them all at each step.
TRIALS_A_FIT = 500
_TURNS_A_FIT = 20  # at least, so that the slots seldom stand idle while a `fit` runs out
_COLOURS = re.compile(r"\x1b\[\d+m")


def run_grid(
    plan: Plan, copies: NodeCopies, watcher: Watcher, trackers: Sequence[Tracking] = ()
) -> None:
    """Ray must be connected, and the features extracted."""
    with errors_located(plan.config):
        features = copies.share(plan.pending_features, meanwhile=tuning.import_trackers)
    resources = {f.key: resources_for(plan, features[f.key].shape) for f in plan.pending_features}
    sweep = SweepContext(
        name=plan.config.name,
        store=ResultStore(plan.config.output),
        device=plan.device,
        library=plan.config.fit_library,
        code=plan.code,
        features=features,
        resources=resources,
        reports_every_task=bool(trackers),
    )
    pending, slots = plan.pending, _most_at_once(resources.values())
    size = max(TRIALS_A_FIT, _TURNS_A_FIT * slots)
    for start in range(0, len(pending), size):
        trials = {trial.key: trial for trial in pending[start : start + size]}
        trainable = tune.with_resources(
            tune.with_parameters(Coordinator, sweep=sweep, trials=cloudpickle.dumps(trials)),
            lambda config: tune.PlacementGroupFactory(resources[config["features"]].bundles()),
        )
        configs = [tune_config(trial) for trial in trials.values()]
        callbacks = [_Relay(plan, trials, watcher), *trackers]
        tuning.fit(trainable, configs, callbacks, attempts=ATTEMPTS, slots=slots)


class _Relay(tuning.DriverCallback):
    """Tells the watcher what the trials report, and stores those that Tune has given up."""

    def __init__(self, plan: Plan, trials: dict[str, PlannedTrial], watcher: Watcher) -> None:
        self._config, self._trials, self._watcher = plan.config, trials, watcher

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:  # type: ignore[override]
        if "mistake" in result:
            raise UserError(f"{self._config.origin}: {result['mistake']}")
        planned, report = self._trials[trial.config["key"]], result["report"]
        for record in report.records:
            self._watcher.stepped(planned, record)
        if report.row:
            self._watcher.finished(planned, report.row)

    def on_trial_error(self, trial: Any, **_: Any) -> None:  # type: ignore[override]
        planned = self._trials[trial.config["key"]]
        log = _COLOURS.sub("", Path(trial.error_file).read_text())
        error = f"Its worker or storage failed {ATTEMPTS} times.\n\n{log}"
        row = ResultStore(self._config.output).write_failed(planned.cell, error)
        self._watcher.finished(planned, row)


def _most_at_once(allotments: Iterable[TrialResources]) -> int:
    cores = min(sum(bundle["CPU"] for bundle in resources.bundles()) for resources in allotments)
    return max(1, int(capacity.most("CPU") / cores))
