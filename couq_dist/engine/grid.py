"""Run a plan's pending trials on Ray Tune, each on a coordinator that is then reused."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence

import ray

from couq_dist.engine.cluster import capacity
from couq_dist.engine.cluster.placement import resources_for
from couq_dist.engine.cluster.resources import TrialResources
from couq_dist.engine.coordinator import Coordinator, PendingTrials, Report, SweepRefs
from couq_dist.engine.trial_run import Inputs
from couq_dist.engine.tuning import Lost, controlling
from couq_dist.engine.watching import Watcher
from couq_dist.errors import UserError
from couq_dist.experiment.plan import Plan, PlannedTrial
from couq_dist.experiment.records import AXES
from couq_dist.results.store import ResultStore

ATTEMPTS = 5


def run_grid(plan: Plan, watchers: Sequence[Watcher]) -> None:
    """Ray must be connected, and the features extracted."""
    cells: dict[str, list[PlannedTrial]] = {}
    for cell in plan.trials:
        cells.setdefault(cell.key, []).append(cell)
    for trial, report in _reports(plan, _share_out(plan)):
        if report.mistake:
            raise UserError(f"{plan.config.origin}: {report.mistake}")
        for watcher in watchers:
            for record in report.records:
                watcher.stepped(trial, record)
            if report.row:
                for cell in cells[trial.key]:
                    place = {axis: getattr(cell, axis) for axis in AXES}
                    watcher.finished(cell, report.row | place)


def _share_out(plan: Plan) -> PendingTrials:
    """Put each feature matrix in the object store once. A node then holds one copy of it."""
    inputs, allotments = {}, {}
    for feature_set in plan.pending_features:
        loaded = Inputs.load(feature_set)
        allotments[feature_set.key] = resources_for(plan, loaded.vectors.shape)
        inputs[feature_set.key] = ray.put(loaded)
        del loaded  # before the next is read
    return PendingTrials(
        ResultStore(plan.config.output),
        plan.device,
        plan.config.fit_library,
        plan.pending,
        inputs,
        allotments,
    )


def _reports(plan: Plan, work: PendingTrials) -> Iterator[tuple[PlannedTrial, Report]]:
    shared = SweepRefs(plan.config.name, ray.put(plan.code), ray.put(work))
    queue, attempts = deque(range(len(work.trials))), Counter[int]()
    # Enough trials wait to refill every slot, and so to make an autoscaler grow.
    slots = _most_at_once(work.allotments.values())
    with controlling(Coordinator) as controller:
        while queue or not controller.is_finished():
            while queue and controller.waiting < slots:
                trial = work.trials[index := queue.popleft()]
                bundles = work.allotments[trial.features].bundles()
                controller.submit(
                    str(trial), {"trial": index, "bundles": bundles, "shared": shared}
                )
            for config, report in controller.advance():
                trial = work.trials[index := config["trial"]]
                if not isinstance(report, Lost):
                    yield trial, report
                    continue
                attempts[index] += 1
                if attempts[index] < ATTEMPTS:
                    queue.appendleft(index)
                else:
                    error = f"Its worker or storage failed {ATTEMPTS} times.\n\n{report.log}"
                    yield trial, Report(row=work.store.write_failed(trial.cell, error))


def _most_at_once(allotments: Iterable[TrialResources]) -> int:
    cores = min(sum(bundle["CPU"] for bundle in resources.bundles()) for resources in allotments)
    return max(1, int(capacity.most("CPU") / cores))
