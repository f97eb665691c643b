"""What a submitted job runs on the head: a sweep, with its leaderboard in the log."""

import json
import os
import signal
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import ray

from couq_dist.engine.jobs.events import event_line, keeping_columns
from couq_dist.engine.publishing import PeriodicPublisher
from couq_dist.engine.sweep import sweep
from couq_dist.errors import UserError
from couq_dist.experiment.config import SweepConfig, load_config
from couq_dist.experiment.plan import Plan
from couq_dist.io.location import Location, StorageError
from couq_dist.io.text import printable
from couq_dist.results.schemas import Row
from couq_dist.results.store import ResultStore
from couq_dist.results.text import leaderboard_text

OLDEST_RAY = (2, 58)


class JobLog(PeriodicPublisher):
    """Prints the leaderboard soon after each change."""

    def __init__(self) -> None:
        super().__init__()
        self._is_stale = False
        self._lines = 0

    def checked(self) -> None:
        _write(f"{event_line('checked')}The current leaderboard is at the end of this log.\n")

    def changed(self, rows: list[Row]) -> None:
        self._is_stale = True

    def pause(self) -> float:
        return max(2.0, self._lines / 2)  # however long the leaderboard, two lines a second

    def publish(self, plan: Plan) -> None:
        if self._is_stale:
            rows = list(self.rows.values())
            done = sum(row["status"] == "done" for row in rows)
            title = f"Leaderboard of {printable(plan.config.name)}"
            board = f"\n{title}: {done:,} of {len(rows):,} trials done\n{leaderboard_text(rows)}\n"
            _write(keeping_columns(board))
            self._is_stale, self._lines = False, board.count("\n")

    def __exit__(self, *error: object) -> None:
        if self.plan:  # a worker may have stored a row that it never got to report
            with suppress(UserError):
                self.update(ResultStore(self.plan.config.output).rows())
        super().__exit__(*error)


def _write(text: str) -> None:
    print(text, end="", flush=True)


def run(request: Path) -> int:
    """Returns the exit status that `couq sweep` would have."""
    if tuple(map(int, ray.__version__.split(".")[:2])) < OLDEST_RAY:
        raise UserError(
            f"it runs Ray {ray.__version__}, and couq-dist needs {OLDEST_RAY[0]}.{OLDEST_RAY[1]} "
            "or later. Run its nodes on the image of k8s/Dockerfile."
        )
    config = load_config(json.loads(request.read_bytes()))
    _check_paths(config)
    with JobLog() as log:
        sweep(config, address="auto", watchers=[log])
    return int(any(row["status"] != "done" for row in log.rows.values()))


def _check_paths(config: SweepConfig) -> None:
    """The likeliest mistake is a path on the laptop, which "no such folder" would not explain."""
    paths = {f"datasets.{d.name}": d.path for d in config.datasets if not d.builtin}
    backbones = [*config.backbones, *(d.backbone for d in config.datasets if d.backbone)]
    paths |= {f"backbones.{backbone.title}": backbone.weights for backbone in backbones}
    for field, path in paths.items():
        if path and not Location.of(path).exists():
            raise UserError(
                f"{config.origin}: {field}: the head cannot see {path}. No data is sent, "
                "so give a folder that every node mounts, or an s3:// or gs:// URI."
            )
    probe = Location.of(config.output) / f".{uuid.uuid4().hex}"
    try:
        probe.write(b"")
    except StorageError as error:
        problem = str(error).replace(str(probe), config.output)
        raise UserError(
            f"{config.origin}: output: {problem} Give a shared folder or a URI with --output. "
            f"A volume must be writable by user {os.getuid()}, which Kubernetes' fsGroup does not "
            "arrange for most ReadWriteMany volumes."
        ) from None
    probe.delete()


def main() -> None:
    # A head that a script started in the background passes on an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        sys.exit(run(Path(sys.argv[1])))
    except UserError as error:
        _write(event_line("refused", str(error)))
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit("Stopped. Submitting the sweep again carries on from here.")


if __name__ == "__main__":
    main()
