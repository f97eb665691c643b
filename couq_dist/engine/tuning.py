"""Ray Tune's controller, stepped from our own loop.

`Tuner.fit` keeps every finished trial in memory, scans them all at each step, and pickles them to
storage. The run's store already holds all that a sweep needs to resume, so this leaves that out.
"""

import logging
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune
from ray.train._internal.storage import StorageContext
from ray.tune.execution import class_cache
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial
from ray.tune.search import BasicVariantGenerator

from couq_dist.engine.cluster.startup import replaced

_COLOURS = re.compile(r"\x1b\[\d+m")


@dataclass(frozen=True)
class Lost:
    """A trial whose actor died or raised."""

    log: str


Event = tuple[dict[str, Any], Any]
"""A trial's config, and the `report` of one of its steps, or `Lost`."""


class _Inbox(tune.Callback):
    def __init__(self) -> None:
        self.events: list[Event] = []

    def on_trial_result(self, trial: Trial, result: Any, **_: Any) -> None:  # type: ignore[override]
        self.events.append((trial.config, result["report"]))

    def on_trial_error(self, trial: Trial, **_: Any) -> None:  # type: ignore[override]
        self.events.append(
            (trial.config, Lost(_COLOURS.sub("", Path(trial.error_file).read_text())))
        )


class Controller(TuneController):
    """Places each trial that it is given on a new or reused actor, and steps it to its end."""

    def __init__(self, trainable: type[tune.Trainable], scratch: str) -> None:
        self._trainable, self._inbox = trainable.__name__, _Inbox()
        tune.register_trainable(self._trainable, trainable)
        no_search = BasicVariantGenerator()
        no_search.set_finished()
        super().__init__(
            search_alg=no_search,
            callbacks=[self._inbox],
            storage=StorageContext(scratch, Path(scratch).name),
            reuse_actors=True,
        )

    @property
    def waiting(self) -> int:
        return len(self._pending_trials)

    def submit(self, name: str, config: dict[str, Any]) -> None:
        self.add_trial(
            Trial(
                self._trainable,
                config=config,
                storage=self._storage,
                trial_name_creator=lambda _: name,
                trial_dirname_creator=lambda trial: trial.trial_id,
            )
        )

    def advance(self) -> list[Event]:
        """Wait a moment for something to happen."""
        self.step()
        for trial in [trial for trial in self._trials if trial.is_finished()]:
            self._forget(trial)
        events, self._inbox.events = self._inbox.events, []
        return events

    def checkpoint(self, force: bool = False, wait: bool = False) -> None:
        self._trials_to_cache.clear()

    def _forget(self, trial: Trial) -> None:
        self._trials.remove(trial)
        for held in (self._live_trials, self._stopped_trials, self._failed_trials):
            held.discard(trial)
        shutil.rmtree(trial.local_path or "", ignore_errors=True)

    def stop_now(self) -> None:
        """Tune's own cleanup waits for each running step to end."""
        self._actor_manager.cleanup()


@contextmanager
def controlling(trainable: type[tune.Trainable]) -> Iterator[Controller]:
    with ExitStack() as stack:
        logger = logging.getLogger("ray.tune")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        # Tune would copy the driver's AWS keys into each actor's runtime environment. Without
        # one, an actor can also take a worker process that Ray has started ahead of time.
        stack.enter_context(replaced(class_cache, DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=()))
        controller = Controller(trainable, stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(controller.stop_now)
        yield controller
