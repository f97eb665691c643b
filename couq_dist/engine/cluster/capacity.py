"""What the cluster can hold at full scale, counting the workers that its autoscaler may add.

Ray waits for ever for resources that no node has, and it lists only the nodes that are running,
which on a cluster that scales to zero is a head with no CPU.
"""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import ray
import yaml
from pydantic import NonNegativeFloat, TypeAdapter, ValidationError

from couq_dist.engine.cluster.internals import kuberay_node_types
from couq_dist.engine.cluster.startup import WORKERS_VARIABLE
from couq_dist.errors import UserError

Resources = Mapping[str, float]

# KubeRay spells "no limit" as 2³¹ − 1 workers.
_MOST_WORKERS_OF_A_TYPE = 1000


_WORKERS_EXAMPLE = "'{CPU: 8, GPU: 1, count: 4}'"


@cache
def autoscaled_types() -> dict[str, Any]:
    """The autoscaler's node types, from where it reads them. Only the head can see those."""
    if declared := os.environ.get(WORKERS_VARIABLE):
        return _declared_types(declared)
    if "RAY_USAGE_STATS_KUBERAY_IN_USE" in os.environ:
        return kuberay_node_types()
    launcher_config = Path.home() / "ray_bootstrap_config.yaml"
    if not launcher_config.exists():
        return {}
    return (yaml.safe_load(launcher_config.read_text()) or {}).get("available_node_types", {})


def _declared_types(text: str) -> dict[str, Any]:
    try:
        resources = TypeAdapter(dict[str, NonNegativeFloat]).validate_python(yaml.safe_load(text))
    except (yaml.YAMLError, ValidationError):
        raise UserError(
            f"{WORKERS_VARIABLE}: describe the workers to come, as in {_WORKERS_EXAMPLE}."
        ) from None
    return {"declared": {"max_workers": int(resources.pop("count", 1)), "resources": resources}}


def node_shapes() -> list[dict[str, float]]:
    """The resources of each running node, then of each that the autoscaler may add."""
    nodes = [node for node in ray.nodes() if node["Alive"]]
    running = Counter(node["Labels"].get("ray.io/node-group") for node in nodes)
    shapes = [dict(node["Resources"]) for node in nodes]
    for name, node_type in autoscaled_types().items():
        to_come = min(node_type.get("max_workers", 0), _MOST_WORKERS_OF_A_TYPE) - running[name]
        shapes += [dict(node_type.get("resources", {})) for _ in range(to_come)]
    return shapes


def most(resource: str) -> float:
    """How much of a resource ("CPU", "GPU") the cluster has at full scale."""
    return sum(shape.get(resource, 0) for shape in node_shapes())


def fits(bundles: Sequence[Resources], shapes: Sequence[Resources]) -> bool:
    """Whether these nodes hold all the bundles at once, each within one node."""
    # The largest bundles go first, each to the node with the fewest GPUs that takes it.
    free = sorted((dict(shape) for shape in shapes), key=_size)
    for bundle in sorted(bundles, key=_size, reverse=True):
        for node in free:
            if all(node.get(name, 0) >= amount - 1e-6 for name, amount in bundle.items()):
                node.update({name: node.get(name, 0) - amount for name, amount in bundle.items()})
                break
        else:
            return False
    return True


def require(bundles: Sequence[Resources], what: str) -> None:
    """Refuse work that would wait for ever. `what` names it, as in "a trial on cuda"."""
    shapes = node_shapes()
    if not fits(bundles, shapes):
        names = sorted({"CPU", *(name for bundle in bundles for name in bundle)})
        raise UserError(
            f"The cluster can never fit {what}. It needs {_count(bundles, names, 'actor')}, and "
            f"at full scale there are {_count(shapes, names, 'node')}. "
            "Add workers, or ask for less with `device` and `fit_actors`. If an autoscaler will "
            f"add others, describe them: {WORKERS_VARIABLE}={_WORKERS_EXAMPLE}."
        )


def _size(resources: Resources) -> tuple[float, float]:
    return resources.get("GPU", 0), resources.get("CPU", 0)


def _count(items: Sequence[Resources], names: Sequence[str], noun: str) -> str:
    kinds = Counter(
        " and ".join(f"{item.get(name, 0):g} {name}" for name in names) for item in items
    )
    return ", ".join(f"{n} {noun}{'s' * (n > 1)} of {kind}" for kind, n in kinds.items())
