"""The process that holds an embedded Ray node. `startup` runs it, with the guards in place.

It prints the node's address, then waits for its standard input to close. That happens however
the caller ends, also by `kill -9`, and this process then removes the node and its files.
"""

import json
import os
import shutil
import sys
from contextlib import suppress
from typing import Any

import psutil
from ray._private import utils
from ray._private.node import Node
from ray._private.parameter import RayParams

_CONFIG: dict[str, Any] = {
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    # Ray lowers its workers to 15, where they get 1% of a core beside any other program.
    "worker_niceness": 0,
    # On one machine, a process that is slow to answer is busy, and not cut off.
    "agent_register_timeout_ms": 300_000,
    "worker_register_timeout_seconds": 300,
    "health_check_failure_threshold": 100,
}


class _NodeWithoutDashboard(Node):
    def start_api_server(self, **_: Any) -> None:
        """Ray starts this server even with the dashboard off, just for its usage statistics."""


def _kill_descendants() -> None:
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _usable_cores() -> int:
    """Ray counts a container's limit, but not the cores that Slurm or `taskset` allow."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else sys.maxsize
    return min(int(utils.get_num_cpus()), allowed)


def _start(options: dict[str, Any], retries: int = 2) -> Node:
    """Ray gives its own processes a fixed time to come up, which a cold or busy disk can miss."""
    params = RayParams(
        include_dashboard=False, no_monitor=True, _system_config=dict(_CONFIG), **options
    )
    try:
        return _NodeWithoutDashboard(params, head=True, shutdown_at_exit=False)
    except Exception:
        if not retries:
            raise
        _kill_descendants()
        return _start(options, retries - 1)


def main() -> None:
    options = json.loads(sys.argv[1])
    # Nobody could read its metrics, so the node runs as a Ray without those extras does.
    utils.get_dashboard_dependency_error = ImportError
    try:
        node = _start({**options, "num_cpus": options["num_cpus"] or _usable_cores()})
        print(f"address {node.gcs_address}", flush=True)
        sys.stdin.read()
    finally:
        _kill_descendants()
        shutil.rmtree(options["temp_dir"], ignore_errors=True)


if __name__ == "__main__":
    main()
