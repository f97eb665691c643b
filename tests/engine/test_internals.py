"""Ray's private names: all in one module, and still where that module expects them."""

import ast
import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest

import couq_dist
from couq_dist.engine.cluster import internals

PRIVATE = re.compile(r"^ray\b.*\.(_[a-z]|execution\b)")
USED = {
    "ray._private.node": ["Node.start_api_server", "Node.gcs_address"],
    "ray._private.parameter": ["RayParams"],
    "ray._private": [
        "utils.get_dashboard_dependency_error",
        "ray_constants.ENABLE_RAY_CLUSTER",
        "ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV",
    ],
    "ray._raylet": ["AuthenticationTokenLoader.reset_cache", "Config.initialize", "setproctitle"],
    "ray.tune.execution": ["class_cache.DEFAULT_ENV_VARS", "class_cache.ENV_VARS_TO_PROPAGATE"],
    "ray.autoscaler._private.kuberay": [
        "node_provider.KubernetesHttpApiClient.get",
        "autoscaling_config._generate_available_node_types_from_ray_cr_spec",
    ],
    "ray.job_submission": ["JobSubmissionClient._do_request"],
}


def names_in(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)


def test_one_module_uses_private_names():
    files = Path(couq_dist.__file__).parent.rglob("*.py")
    users = [file.name for file in files if any(map(PRIVATE.match, names_in(file.read_text())))]
    assert users == ["internals.py"]


def test_the_list_here_is_complete():
    imported = {name for name in names_in(inspect.getsource(internals)) if name.startswith("ray.")}
    assert imported == {f"{m}.{name.split('.')[0]}" for m, names in USED.items() for name in names}


@pytest.mark.parametrize("module", USED)
def test_a_private_name_has_not_moved(module):
    for name in USED[module]:
        parent = __import__(module, fromlist=[name.split(".")[0]])
        attrgetter(name)(parent)
