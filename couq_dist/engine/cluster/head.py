"""The process that holds an embedded Ray node. `startup` runs it, with the guards in place.

It prints the node's address, then waits for its standard input to close. That happens however
the caller ends, also by `kill -9`, and this process then removes the node and its files.
"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

_CONFIG: dict[str, Any] = {
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    # Ray lowers its workers to 15, where they get 1% of a core beside any other program.
    "worker_niceness": 0,
    # Once trials have reserved the cores, Ray would kill the idle workers that they could reuse.
    "idle_worker_killing_time_threshold_ms": 30_000,
    # On one machine, a process that is slow to answer is busy, and not cut off.
    "agent_register_timeout_ms": 300_000,
    "worker_register_timeout_seconds": 300,
    "health_check_failure_threshold": 100,
}


def _kill_descendants() -> None:
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _start(options: dict[str, Any], retries: int = 2) -> str:
    """Ray gives its own processes a fixed time to come up, which a cold or busy disk can miss."""
    from couq_dist.engine.cluster.internals import start_bare_node

    try:
        return start_bare_node(_system_config=dict(_CONFIG), **options)
    except Exception:
        if not retries:
            raise
        _kill_descendants()
        return _start(options, retries - 1)


def main() -> None:
    sys.path.append(str(Path(__file__).parents[3]))  # the caller may not have installed us
    options = json.loads(sys.argv[1])
    try:
        print(f"address {_start(options)}", flush=True)
        sys.stdin.read()
    finally:
        _kill_descendants()
        shutil.rmtree(options["temp_dir"], ignore_errors=True)


if __name__ == "__main__":
    main()
