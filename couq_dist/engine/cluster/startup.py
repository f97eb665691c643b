"""Start Ray on this machine, closed to the outside, or join a cluster."""

import json
import logging
import os
import secrets
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from couq_dist.engine.cluster import internals
from couq_dist.errors import UserError

# Left to itself, Ray listens on every interface, looks up a route to a public address, reports
# its use, probes for Grafana and, under `uv run`, copies the working folder.
GUARDS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}
WORKERS_VARIABLE = "COUQ_WORKERS"  # describes those that an autoscaler may add
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_has_connected = ContextVar("has_connected", default=False)


@contextmanager
def ray_session(
    address: str | None = None,
    *,
    cpus: int | None = None,
    gpus: int | None = None,
    worker_output: bool = False,
    meanwhile: Callable[[], object] = lambda: None,
) -> Iterator[None]:
    """Ray, connected for the length of the block.

    A connection that the caller has already made is used as it is, and stays open. Otherwise
    this joins the cluster at `address` or `RAY_ADDRESS`, or else embeds a node.

    Parameters
    ----------
    address : HOST:PORT or "auto".
    cpus, gpus : of an embedded node; by default, the machine's.
    worker_output : whether to show what the workers print.
    meanwhile : is called while an embedded node starts, when this process would be idle.

    Examples
    --------
    >>> with ray_session(cpus=4):  # doctest: +SKIP
    ...     results = [sweep(config) for config in ("a.yaml", "b.yaml")]
    """
    if is_connected():
        yield
    elif address := cluster_address(address):
        with _connection(address, worker_output):
            yield
    else:
        node = _embedded_node(cpus, gpus, worker_output, meanwhile)
        with node as own, _connection(own, worker_output):
            yield


def is_embedded(address: str | None) -> bool:
    """Whether `ray_session(address)` would start a node of its own."""
    return not is_connected() and cluster_address(address) is None


def is_borrowed() -> bool:
    """Whether the caller connected Ray, which then outlives the work that we give it."""
    return not _has_connected.get()


def cluster_address(address: str | None) -> str | None:
    """The cluster to join, if any."""
    if address and "://" in address:
        raise UserError(
            f"--address {address}: a sweep joins a cluster from one of its nodes, as HOST:PORT or "
            "'auto'. From another machine, use `couq submit` with the dashboard's URL."
        )
    # RAY_ADDRESS may also hold a dashboard's URL, which is meant for submitting jobs.
    inherited = os.environ.get("RAY_ADDRESS", "")
    address = address or ("" if "://" in inherited else inherited)
    return None if address in ("", "local") else address


def is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the length of the block."""
    with ExitStack() as undo:
        for name, value in variables.items():
            if name in os.environ:
                undo.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                undo.callback(os.environ.pop, name, None)
            os.environ[name] = value
        yield


@contextmanager
def quiet(name: str) -> Iterator[None]:
    """Silence a logger of Ray's, whose progress and advice would bury ours."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _connection(address: str, worker_output: bool) -> Iterator[None]:
    import ray

    host, _, port = address.rpartition(":")
    try:
        if port.isdecimal():  # Ray keeps trying a wrong address for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        with internals.staying_on_loopback() if host in _LOOPBACK else nullcontext():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=worker_output)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"Cannot join the Ray cluster at {address}: {error}\nGive the head's HOST:PORT, or "
            "leave out --address and RAY_ADDRESS to run on this machine."
        ) from error
    token = _has_connected.set(True)
    try:
        yield
    finally:
        _has_connected.reset(token)
        ray.shutdown()


@contextmanager
def _embedded_node(
    cpus: int | None, gpus: int | None, worker_output: bool, meanwhile: Callable[[], object]
) -> Iterator[str]:
    """A node in a child process, which gets the guards even if this one imported Ray long ago."""
    from joblib import cpu_count  # Ray's own count misses what Slurm or `taskset` allow

    # Not $TMPDIR: a socket's path must fit in about 100 bytes.
    folder = Path(tempfile.mkdtemp(prefix="couq-", dir=os.environ.get("RAY_TMPDIR", "/tmp")))
    # Without this file in its home, a head asks cloud metadata services where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    options: dict[str, Any] = {
        "temp_dir": str(folder),
        "num_cpus": cpus or cpu_count(),
        "num_gpus": gpus,
        "include_log_monitor": worker_output,
        "env_vars": {"HOME": str(Path.home())},  # workers need the user's caches and credentials
    }
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    user_site = {"PYTHONUSERBASE": site.getuserbase()}  # or `pip install --user` moves with HOME
    inherited = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("head.py"), json.dumps(options)],
            env={**inherited, **GUARDS, **NO_TELEMETRY, **token, "HOME": str(folder), **user_site},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            process_group=0,  # Ctrl-C is for the caller, which then closes the node
        ) as head,
        internals.taking(environment({**GUARDS, **token})),
    ):
        meanwhile()
        for line in head.stdout or ():
            if line.startswith("address "):
                yield line.split()[1]
                return
        log.seek(0)
        raise RuntimeError(f"Ray did not start:\n{log.read()}")
