"""Settle a sweep's `auto` settings against the cluster that Ray is connected to."""

from collections.abc import Callable

import ray

from couq_dist.compute.backend import Device, DeviceChoice, resolve_device
from couq_dist.engine.cluster import capacity
from couq_dist.engine.cluster.resources import TrialResources, choose_resources
from couq_dist.errors import UserError
from couq_dist.experiment.plan import Plan, errors_located

_SECONDS_OF_SILENCE = 20, 120  # before the first note, and between later ones


def declared_device(choice: DeviceChoice) -> Device:
    """By the resources of the nodes, those that an autoscaler may add included."""
    if choice == "auto":
        return "cuda" if capacity.most("GPU") else "cpu"
    return choice


def wait_for_a_worker(device: Device, note: Callable[[str], None]) -> None:
    """Return once a worker has shown that it can compute on this device."""
    kind, needs = ("GPU", {"num_gpus": 0.01}) if device == "cuda" else ("CPU", {"num_cpus": 1})
    answer = ray.remote(resolve_device).options(name=f"look for a {kind}", **needs).remote(device)
    patience, later = _SECONDS_OF_SILENCE
    while not ray.wait([answer], timeout=patience)[0]:
        patience = later
        note(
            f"Waiting for a {kind} worker: all are busy."
            if ray.cluster_resources().get(kind)
            else f"Waiting for a {kind} worker: none has joined. `ray status` shows the "
            "autoscaler's view, and on Kubernetes `kubectl describe pods` says why one is pending."
        )
    try:
        ray.get(answer)
    except UserError as error:
        cause = getattr(error, "cause", error)
        raise UserError(f"The cluster has a GPU that its worker cannot use: {cause}") from None


def require_room(plan: Plan) -> None:
    """Refuse a sweep whose smallest trial could never be placed, before extracting for it."""
    resources_for(plan, shape=(1, 1))


def resources_for(plan: Plan, shape: tuple[int, ...]) -> TrialResources:
    """The resources for features of this shape, or a UserError if the cluster can never hold it."""
    resources = choose_resources(
        plan.config, plan.device, shape, len(plan.trials), capacity.node_shapes()
    )
    actors = (
        f" with fit_actors: {resources.fit_actors}"
        if isinstance(plan.config.fit_actors, int)
        else ""
    )
    with errors_located(plan.config):
        capacity.require(resources.bundles(), f"a trial on {plan.device}{actors}")
    return resources
