"""How a sweep tells the progress display, the metrics and a job's log what is happening."""

from collections.abc import Sequence

from couq_dist.experiment.plan import Plan, PlannedTrial
from couq_dist.experiment.records import AXES, IterationRecord, TaskRecord
from couq_dist.results.schemas import Row


class Watcher:
    """Is told of a sweep's progress. Override what you need.

    Every call is made in the process that called `sweep`, which schedules nothing meanwhile. An
    error in one ends the sweep.

    Examples
    --------
    >>> class Accuracies(Watcher):
    ...     def finished(self, trial, row):
    ...         print(trial, row["accuracy"])
    >>> sweep("my.yaml", watchers=[Accuracies()])  # doctest: +SKIP
    """

    def checked(self) -> None:
        """On a cluster: the grid has passed its checks, and no worker has been waited for."""

    def started(self, plan: Plan) -> None:
        """A grid is stored and about to run: each round of a search, and then the sweep's own."""

    def embedded(self, what: str, done: int, total: int) -> None:
        """So many of a data set's missing images now have embeddings."""

    def stepped(self, trial: PlannedTrial, record: TaskRecord | IterationRecord) -> None:
        """A trial has ended an iteration or a task. One that is retried may report it again."""

    def finished(self, trial: PlannedTrial, row: Row) -> None:
        """The row, done or failed, is in the store. Each cell that shares the key gets a call."""

    def noted(self, message: str) -> None:
        """A line for a person, such as what the sweep is waiting for."""


class Watchers(Watcher):
    """Passes each call on to all of these, and a trial's end to each cell that shares its key."""

    def __init__(self, watchers: Sequence[Watcher]) -> None:
        self.all = list(watchers)
        self._cells: dict[str, list[PlannedTrial]] = {}

    def checked(self) -> None:
        for watcher in self.all:
            watcher.checked()

    def started(self, plan: Plan) -> None:
        self._cells = {}
        for cell in plan.trials:
            self._cells.setdefault(cell.key, []).append(cell)
        for watcher in self.all:
            watcher.started(plan)

    def embedded(self, what: str, done: int, total: int) -> None:
        for watcher in self.all:
            watcher.embedded(what, done, total)

    def stepped(self, trial: PlannedTrial, record: TaskRecord | IterationRecord) -> None:
        for watcher in self.all:
            watcher.stepped(trial, record)

    def finished(self, trial: PlannedTrial, row: Row) -> None:
        for watcher in self.all:
            for cell in self._cells[trial.key]:
                place = {axis: getattr(cell, axis) for axis in AXES} | dict(cell.varied)
                watcher.finished(cell, row | place)

    def noted(self, message: str) -> None:
        for watcher in self.all:
            watcher.noted(message)
