"""A watcher that keeps every trial's latest row, and publishes them by the clock."""

import threading
from typing import Any, Self

from couq_dist.engine.watching import Watcher
from couq_dist.experiment.plan import Plan, PlannedTrial
from couq_dist.results.schemas import Row, place_of
from couq_dist.results.store import ResultStore


class PeriodicPublisher(Watcher):
    """Within its `with` block, `publish` runs every few seconds, and once more at the end.

    It has a thread of its own, because no trial may report for hours.
    """

    def __init__(self) -> None:
        self.plan: Plan | None = None
        self.rows: dict[tuple[Any, ...], Row] = {}
        self.lock = threading.Lock()
        self._over = threading.Event()
        self._clock = threading.Thread(target=self._tick, daemon=True)

    def publish(self, plan: Plan) -> None:
        """Called with the lock held."""
        raise NotImplementedError

    def changed(self, rows: list[Row]) -> None:
        """Called with the lock held."""

    def pause(self) -> float:
        """Seconds until the next `publish`."""
        return 2.0

    def __enter__(self) -> Self:
        self._clock.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self._clock.join()
        self._publish()

    def started(self, plan: Plan) -> None:
        with self.lock:
            self.plan, self.rows = None, {}
        self.update(ResultStore(plan.config.output).rows())
        self.plan = plan

    def finished(self, trial: PlannedTrial, row: Row) -> None:
        self.update([row])

    def update(self, rows: list[Row]) -> None:
        with self.lock:
            if news := [row for row in rows if self.rows.get(place_of(row)) != row]:
                self.rows.update((place_of(row), row) for row in news)
                self.changed(news)

    def _tick(self) -> None:
        while not self._over.wait(self.pause()):
            self._publish()

    def _publish(self) -> None:
        with self.lock:
            if self.plan:
                self.publish(self.plan)
