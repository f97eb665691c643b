"""How a sweep tells the progress display, the metrics and a job's log what is happening."""

from couq_dist.experiment.plan import Plan, PlannedTrial
from couq_dist.experiment.records import IterationRecord, TaskRecord
from couq_dist.results.store import Row


class Watcher:
    """Override what you need. Every call is made on the driver, between scheduling steps."""

    def checked(self) -> None:
        """On a cluster: the grid has passed its checks, and no worker has been waited for."""

    def started(self, plan: Plan) -> None:
        """The grid is checked and stored, and nothing has run yet. Ray may not be up."""

    def embedded(self, what: str, done: int, total: int) -> None:
        """So many of a data set's missing images now have embeddings."""

    def stepped(self, trial: PlannedTrial, record: TaskRecord | IterationRecord) -> None:
        """A retried trial may report a task again."""

    def finished(self, trial: PlannedTrial, row: Row) -> None:
        """The row, done or failed, is in the store. Each cell that shares the key gets a call."""
