"""Every private name of Ray's that the engine uses, each for a job that has no public route.

`tests/engine/test_internals.py` fails when one of them moves, or when another module uses one.
Each is imported where it is used, so a later Ray can break only the job that needs it.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any


@contextmanager
def _replaced(module: object, **constants: object) -> Iterator[None]:
    with ExitStack() as undo:
        for name, value in constants.items():
            undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, value)
        yield


def start_bare_node(**parameters: Any) -> str:
    """Start a head with no dashboard process and no metrics, and return its address.

    `ray.init` always starts that process, which asks cloud metadata services where it runs.
    """
    from ray._private import utils
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    with (
        _replaced(Node, start_api_server=lambda *_, **__: None),
        _replaced(utils, get_dashboard_dependency_error=ImportError),
    ):
        params = RayParams(include_dashboard=False, no_monitor=True, **parameters)
        return Node(params, head=True, shutdown_at_exit=False).gcs_address


def staying_on_loopback() -> AbstractContextManager[None]:
    """Ray would trade a loopback address for the one that has a route to the internet.

    It reads the switch for this once, at import, which in a notebook may be long ago.
    """
    from ray._private import ray_constants

    return _replaced(ray_constants, ENABLE_RAY_CLUSTER=False)


@contextmanager
def taking(environment: AbstractContextManager[None]) -> Iterator[None]:
    """Have a Ray that is already imported take the embedded node's token and guards."""
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    def reread() -> None:
        AuthenticationTokenLoader.instance().reset_cache()
        Config.initialize("")

    with staying_on_loopback(), _replaced(ray_constants, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False):
        try:
            with environment:
                reread()
                yield
        finally:
            reread()


def tune_copying_no_variables() -> AbstractContextManager[None]:
    """Tune would copy the driver's AWS keys into each actor's runtime environment.

    Without one, an actor can also take a worker process that Ray has already started.
    """
    from ray.tune.execution import class_cache

    return _replaced(class_cache, DEFAULT_ENV_VARS={}, ENV_VARS_TO_PROPAGATE=())


def name_this_process(title: str) -> None:
    """The dashboard reads an actor's `repr` only once, but shows its process's current title."""
    from ray._raylet import setproctitle  # type: ignore[attr-defined]

    setproctitle(title)


def kuberay_node_types() -> dict[str, Any]:
    """What KubeRay's autoscaler may add. Ray lists only the nodes that are running."""
    from ray.autoscaler._private.kuberay import autoscaling_config, node_provider

    try:
        api = node_provider.KubernetesHttpApiClient(os.environ["RAY_CLUSTER_NAMESPACE"])
        spec = api.get(f"rayclusters/{os.environ['RAY_CLUSTER_NAME']}")["spec"]
    except (KeyError, OSError):
        return {}  # KubeRay lets a head read its own RayCluster only where it autoscales.
    if not spec.get("enableInTreeAutoscaling"):
        return {}
    return autoscaling_config._generate_available_node_types_from_ray_cr_spec(spec)


def job_client(url: str, timeout: tuple[float, float]) -> Any:
    """Ray's client for the Jobs API, which by itself waits for ever on a stalled port forward."""
    from ray.job_submission import JobSubmissionClient

    for chatty in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    request = JobSubmissionClient._do_request

    class Client(JobSubmissionClient):
        def _do_request(self, method: str, endpoint: str, **options: Any) -> Any:
            return request(self, method, endpoint, timeout=timeout, **options)

    return Client(url)
