"""A sweep's progress, by trial and task."""

from couq_dist.engine.watching import Watcher
from couq_dist.experiment.plan import Plan, PlannedTrial
from couq_dist.experiment.records import IterationRecord, TaskRecord
from couq_dist.io.progress import ProgressBars
from couq_dist.results.store import Row


class ProgressDisplay(ProgressBars, Watcher):
    def __init__(self) -> None:
        super().__init__()
        self._task_counts: dict[str, int] = {}
        self._running: dict[str, float] = {}  # the share of each trial's tasks that is done
        self._ended: set[str] = set()

    def started(self, plan: Plan) -> None:
        self._task_counts = dict(plan.task_counts)
        self.say(f"{plan.config.name}: {plan.outline()}")

    def stepped(self, trial: PlannedTrial, record: TaskRecord | IterationRecord) -> None:
        if isinstance(record, TaskRecord):
            self._running[trial.key] = record.task / self._task_counts[trial.key]
            self._show_trials()

    def finished(self, trial: PlannedTrial, row: Row) -> None:
        if row["error"]:
            self.say(f"Failed: {trial}: {row['error'].splitlines()[0]}")
        if trial.key not in self._ended:
            self._running.pop(trial.key, None)
            self._ended.add(trial.key)
            self._show_trials()

    def _show_trials(self) -> None:
        ended = len(self._ended)
        self.show("Trials", ended + sum(self._running.values()), ended, len(self._task_counts))
