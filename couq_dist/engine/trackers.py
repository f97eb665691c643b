"""Log a sweep's trials to MLflow, TensorBoard or Weights & Biases, through Tune's own callbacks."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ray.tune.logger import LoggerCallback, TBXLoggerCallback

from couq_dist.engine.cluster.startup import NO_TELEMETRY, environment
from couq_dist.engine.tuning import DriverCallback
from couq_dist.errors import UserError
from couq_dist.experiment.config import SweepConfig
from couq_dist.experiment.trackers import Tracker
from couq_dist.io.location import Location


class Tracking(DriverCallback):
    """Hands one of Tune's loggers the measures alone. Its failure costs no trial."""

    def __init__(self, tracker: Tracker, config: SweepConfig, note: Callable[[str], None]) -> None:
        self._name, self._output, self._note = tracker.name, Location.of(config.output), note
        if tracker.name != "tensorboard" and not find_spec(tracker.name):
            raise UserError(
                f"{tracker.name} is not installed. "
                f"In the clone, run pip install '.[{tracker.name}]'."
            )
        try:
            with environment(NO_TELEMETRY):
                logger = _logger(tracker, tracker.project or config.name, self._output)
                with _hidden(
                    "MLFLOW_TRACKING_URI"
                ):  # it sets this, which would mislead the next sweep
                    logger.setup()
        except Exception as error:  # The trackers' errors share no type.
            raise UserError(f"{tracker.name}: {error}") from error
        self._logger: LoggerCallback | None = logger

    def on_trial_start(self, trial: Any, **_: Any) -> None:  # type: ignore[override]
        # W&B's logger would copy its key into a runtime environment, which the dashboard shows.
        with _hidden("WANDB_API_KEY"):
            self._call("log_trial_start", trial)

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:  # type: ignore[override]
        if measures := result["report"].measures:
            step = {"training_iteration": result["training_iteration"]}
            self._call("log_trial_result", 0, trial, measures | step)

    def on_trial_complete(self, trial: Any, **_: Any) -> None:  # type: ignore[override]
        self._end(trial, failed=trial.last_result["report"].row["status"] != "done")

    def on_trial_error(self, trial: Any, **_: Any) -> None:  # type: ignore[override]
        self._end(trial, failed=True)

    def on_experiment_end(self, trials: list[Any], **_: Any) -> None:
        self._call("on_experiment_end", trials)

    def _end(self, trial: Any, failed: bool) -> None:
        self._call("log_trial_end", trial, failed)
        if self._name == "tensorboard":  # its logger writes to a folder that does not last
            folder = (
                self._output / "tensorboard" / quote(f"{trial} {trial.config['key'][:8]}", " +")
            )
            for file in Path(trial.local_path).glob("events.out.tfevents.*"):
                (folder / file.name).write(file.read_bytes())

    def _call(self, method: str, *arguments: Any) -> None:
        try:
            with environment(NO_TELEMETRY):
                self._logger and getattr(self._logger, method)(*arguments)
        except Exception as error:
            self._logger = None
            self._note(f"{self._name} failed, and gets no more of this sweep: {error}")


def _logger(tracker: Tracker, project: str, output: Location) -> LoggerCallback:
    if tracker.name == "tensorboard":
        return TBXLoggerCallback()
    if tracker.name == "wandb":
        from ray.air.integrations.wandb import WandbLoggerCallback

        folder = os.environ.get("WANDB_DIR") or (
            output.path if output.is_local else str(Path.cwd())
        )
        return WandbLoggerCallback(project=project, group=output.name, dir=folder)
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    uri = tracker.uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri and not output.is_local:
        raise UserError("a bucket cannot hold its store. Give `uri`, or set MLFLOW_TRACKING_URI.")
    uri = uri or f"sqlite:///{output.path}/mlflow.db"
    return MLflowLoggerCallback(tracking_uri=uri, experiment_name=project)


@contextmanager
def _hidden(variable: str) -> Iterator[None]:
    with environment({variable: ""}):
        del os.environ[variable]
        yield
