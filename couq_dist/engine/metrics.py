"""A sweep's progress, AUROC and accuracy as Ray metrics, which Prometheus sees as ray_couq_*."""

from collections import Counter
from typing import Any

from ray.util.metrics import Gauge

from couq_dist.engine.publishing import PeriodicPublisher
from couq_dist.experiment.plan import Plan, PlannedTrial
from couq_dist.experiment.records import IterationRecord, TaskRecord
from couq_dist.results.leaderboard import SETTING, STATUSES, leaderboard
from couq_dist.results.schemas import Row

_SCORES = ("auroc", "accuracy")
# No label for the seed, which would multiply the series that Prometheus keeps.
_GAUGES = {
    "progress": ("The share of the trials that have ended", ()),
    "trials": ("Trials by status", ("status",)),
    "auroc": ("AUROC, as the mean of the finished seeds", SETTING),
    "accuracy": ("Accuracy, as the mean of the finished seeds", SETTING),
    "task_auroc": ("AUROC of the task that ended last", SETTING),
    "task_accuracy": ("Accuracy after the task that ended last", SETTING),
}


class Metrics(PeriodicPublisher):
    """Ray forgets a gauge that is not set again, so all are set at each tick."""

    def __init__(self) -> None:
        super().__init__()
        self._gauges = {
            name: Gauge(f"couq_{name}", description, ("sweep", *labels))
            for name, (description, labels) in _GAUGES.items()
        }
        self._values: dict[tuple[str, tuple[Any, ...]], float | None] = {}
        self._is_stale = False

    def stepped(self, trial: PlannedTrial, record: TaskRecord | IterationRecord) -> None:
        if isinstance(record, TaskRecord) and record.task:
            setting = tuple(getattr(trial, axis) for axis in SETTING)
            with self.lock:
                for score in _SCORES:
                    self._values[f"task_{score}", setting] = getattr(record, score)

    def changed(self, rows: list[Row]) -> None:
        self._is_stale = True

    def publish(self, plan: Plan) -> None:
        if self._is_stale:
            self._summarise()
        for (name, labels), value in self._values.items():
            if value is not None:
                texts = ["none" if label is None else str(label) for label in labels]
                tags = dict(zip(_GAUGES[name][1], texts, strict=True))
                self._gauges[name].set(value, {"sweep": plan.config.name, **tags})

    def _summarise(self) -> None:
        self._is_stale = False
        counts = Counter(row["status"] for row in self.rows.values())
        self._values["progress", ()] = 1 - counts["pending"] / counts.total()
        for status in STATUSES:
            self._values["trials", (status,)] = counts[status]
        for row in leaderboard(list(self.rows.values())):
            for score in _SCORES:
                self._values[score, tuple(row[axis] for axis in SETTING)] = row[score]
