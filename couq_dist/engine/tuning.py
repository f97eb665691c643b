"""One `Tuner.fit` over a list of configs, which leaves no file and no handler behind."""

import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from couq_dist.engine.cluster.internals import tune_copying_no_variables
from couq_dist.engine.cluster.startup import NO_TELEMETRY, environment, is_borrowed, quiet


class DriverCallback(tune.Callback):
    """Tune pickles its callbacks for `Tuner.restore`. A sweep resumes from its store instead."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Listed(Searcher):
    """Suggests the configs that it is given, in their order."""

    def __init__(self, configs: Sequence[dict[str, Any]]) -> None:
        super().__init__()
        self._configs = iter(configs)

    def suggest(self, trial_id: str) -> dict[str, Any]:
        return next(self._configs)

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        pass


class _Ending(DriverCallback):
    """Removes the folders that Tune keeps on the driver, and counts the trials that ran out."""

    def __init__(self) -> None:
        self.ended = 0

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        self.ended += 1

    on_trial_error = on_trial_complete

    def on_experiment_end(self, trials: list[Any], **_: Any) -> None:
        for trial in trials[:1]:
            shutil.rmtree(trial.local_experiment_path, ignore_errors=True)


def import_trackers() -> None:
    """Tune does so before its first trial, used or not. MLflow takes a second or two."""
    with environment(NO_TELEMETRY):
        import_module("ray.air.integrations.mlflow")
        import_module("ray.air.integrations.wandb")


def fit(
    trainable: Any,
    configs: Sequence[dict[str, Any]],
    callbacks: Sequence[tune.Callback],
    *,
    attempts: int,
    slots: int,
) -> None:
    """Run each config on a new or reused actor. A config's `trial` is its name.

    As many trials wait as there are `slots`, which refills each and makes an autoscaler grow.
    """
    switches = {
        "TUNE_MAX_PENDING_TRIALS_PG": str(slots),
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints a banner at any verbosity
        "TUNE_GLOBAL_CHECKPOINT_S": "inf",
        # Tune's way to stop waits for the running steps. Only a Ray that stays up needs it.
        "TUNE_DISABLE_SIGINT_HANDLER": "0" if is_borrowed() else "1",
    }
    with (
        environment(switches),
        tune_copying_no_variables(),
        quiet("ray.tune"),
        _signal_handlers_kept(),
        tempfile.TemporaryDirectory() as scratch,
    ):
        tuning = tune.TuneConfig(
            search_alg=_Listed(configs),
            num_samples=len(configs),
            reuse_actors=True,
            trial_name_creator=lambda trial: trial.config["trial"],
            trial_dirname_creator=lambda trial: trial.trial_id,
        )
        running = tune.RunConfig(
            name=Path(scratch).name,
            storage_path=scratch,
            callbacks=[*callbacks, ending := _Ending()],
            failure_config=tune.FailureConfig(max_failures=attempts - 1),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        )
        try:
            tune.Tuner(trainable, tune_config=tuning, run_config=running).fit()
        except tune.TuneError as error:  # It wraps what a callback has raised.
            raise error.__context__ or error from None
    if ending.ended < len(configs):  # Tune takes Ctrl-C for a request to return
        raise KeyboardInterrupt


@contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """Tune leaves its own in place, and they would swallow the next Ctrl-C."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGUSR1):
                undo.callback(signal.signal, number, signal.getsignal(number) or signal.SIG_DFL)
        yield
