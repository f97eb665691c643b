"""A sweep's progress, by trial and task."""

from couq_dist.engine.watching import Watcher
from couq_dist.experiment.plan import Plan, PlannedTrial
from couq_dist.experiment.records import IterationRecord, TaskRecord
from couq_dist.io.progress import ProgressBars
from couq_dist.results.schemas import Row


class ProgressDisplay(ProgressBars, Watcher):
    def __init__(self, lines_only: bool = False) -> None:
        """A live bar would redraw over a debugger's prompt."""
        super().__init__()
        self._is_live = self._is_live and not lines_only
        self._stage = "Trials"
        self._grids = 0
        self._task_counts: dict[str, int] = {}
        self._running: dict[str, float] = {}  # the share of each trial's tasks that is done
        self._ended: set[str] = set()

    def started(self, plan: Plan) -> None:
        self._task_counts, self._running, self._ended = dict(plan.task_counts), {}, set()
        self._grids += 1
        self._stage = "Trials" if self._grids == 1 else f"Trials of grid {self._grids}"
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

    def noted(self, message: str) -> None:
        self.say(message)

    def _show_trials(self) -> None:
        ended = len(self._ended)
        self.show(self._stage, ended + sum(self._running.values()), ended, len(self._task_counts))
