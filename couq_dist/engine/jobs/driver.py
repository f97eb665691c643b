"""What a submitted job runs on the head: a sweep, with its results in the log."""

import json
import os
import signal
import sys
import uuid
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from couq_dist.engine.jobs.events import event_line, keeping_columns
from couq_dist.engine.publishing import PeriodicPublisher
from couq_dist.engine.sweep import sweep
from couq_dist.errors import UserError
from couq_dist.experiment.config import SweepConfig, load_config
from couq_dist.experiment.plan import Plan
from couq_dist.io.location import Location, StorageError
from couq_dist.io.text import printable
from couq_dist.results.store import ResultStore, Row
from couq_dist.results.text import leaderboard_text

# The dashboard shows a log from its top, where a line for each pending trial would bury the rest.
_ROWS_A_LINE = 50


class JobLog(PeriodicPublisher):
    """Prints each row as it changes, and soon afterwards the leaderboard."""

    def __init__(self) -> None:
        super().__init__()
        self._is_stale = False
        self._lines = 0

    def checked(self) -> None:
        _write(f"{event_line('checked')}The current leaderboard is at the end of this log.\n")

    def changed(self, rows: list[Row]) -> None:
        for start in range(0, len(rows), _ROWS_A_LINE):
            _write(event_line("trials", rows[start : start + _ROWS_A_LINE]))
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
    job = json.loads(request.read_bytes())
    if job["version"] != version("couq-dist"):
        raise UserError(
            f"it has couq-dist {version('couq-dist')}, and the sweep was submitted with "
            f"{job['version']}. Rebuild the cluster's image, or install the same version here."
        )
    config = load_config(job["config"])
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
                f"{config.origin}: {field}: the head cannot see {path}. Only the config is sent, "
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
