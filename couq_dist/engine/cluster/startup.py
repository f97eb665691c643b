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
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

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
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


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
    this joins the cluster at `address` or `RAY_ADDRESS`, or else embeds a node of `cpus` and
    `gpus` (by default, the machine's). `worker_output` shows what the workers print.
    `meanwhile` is called while an embedded node starts, when this process would be idle.
    """
    if _is_connected():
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
    return not _is_connected() and cluster_address(address) is None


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


def _is_connected() -> bool:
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
def replaced(module: object, **constants: object) -> Iterator[None]:
    """Change constants of Ray's that have no switch, for the length of the block."""
    with ExitStack() as undo:
        for name, value in constants.items():
            undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, value)
        yield


@contextmanager
def _connection(address: str, worker_output: bool) -> Iterator[None]:
    import ray
    from ray._private import ray_constants

    host, _, port = address.rpartition(":")
    # Ray would trade a loopback address for the one that has a route to the internet.
    may_look_up_route = ray_constants.ENABLE_RAY_CLUSTER and host not in _LOOPBACK
    try:
        if port.isdecimal():  # Ray keeps trying a wrong address for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        with replaced(ray_constants, ENABLE_RAY_CLUSTER=may_look_up_route):
            ray.init(address, logging_level=logging.ERROR, log_to_driver=worker_output)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"Cannot join the Ray cluster at {address}: {error}\nGive the head's HOST:PORT, or "
            "leave out --address and RAY_ADDRESS to run on this machine."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded_node(
    cpus: int | None, gpus: int | None, worker_output: bool, meanwhile: Callable[[], object]
) -> Iterator[str]:
    """A node in a child process, which gets the guards even if this one imported Ray long ago."""
    # Not $TMPDIR: a socket's path must fit in about 100 bytes.
    folder = Path(tempfile.mkdtemp(prefix="couq-", dir=os.environ.get("RAY_TMPDIR", "/tmp")))
    # Without this file in its home, a head asks cloud metadata services where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    options: dict[str, Any] = {
        "temp_dir": str(folder),
        "num_cpus": cpus,
        "num_gpus": gpus,
        "include_log_monitor": worker_output,
        "env_vars": {"HOME": str(Path.home())},  # workers need the user's caches and credentials
    }
    token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    user_site = {"PYTHONUSERBASE": site.getuserbase()}  # or `pip install --user` moves with HOME
    inherited = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("head.py"), json.dumps(options)],
            env={**inherited, **GUARDS, **token, "HOME": str(folder), **user_site},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            process_group=0,  # Ctrl-C is for the caller, which then closes the node
        ) as head,
        _guarded_driver(token),
    ):
        meanwhile()
        for line in head.stdout or ():
            if line.startswith("address "):
                yield line.split()[1]
                return
        log.seek(0)
        raise RuntimeError(f"Ray did not start:\n{log.read()}")


@contextmanager
def _guarded_driver(token: Mapping[str, str]) -> Iterator[None]:
    """Apply the guards to this process too. Ray reads two of them once, at import."""
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    with (
        replaced(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False),
        environment({**GUARDS, **token}),
    ):
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            yield
        finally:
            AuthenticationTokenLoader.instance().reset_cache()
