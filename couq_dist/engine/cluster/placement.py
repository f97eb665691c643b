"""Settle a sweep's `auto` settings against the cluster that Ray is connected to."""

import ray

from couq_dist.compute.backend import Device, resolve_device
from couq_dist.engine.cluster import capacity
from couq_dist.engine.cluster.resources import TrialResources, choose_resources
from couq_dist.errors import UserError
from couq_dist.experiment.config import SweepConfig
from couq_dist.experiment.plan import Plan, errors_located


def declared_device(config: SweepConfig) -> Device:
    """By the resources of the nodes, those that an autoscaler may add included."""
    if config.device == "auto":
        return "cuda" if capacity.most("GPU") else "cpu"
    return config.device


def usable_device(plan: Plan) -> Device:
    """Ask a GPU worker, which may lack the libraries. This waits for one to come up."""
    if plan.device == "cpu":
        return "cpu"
    ask = ray.remote(num_gpus=0.01)(resolve_device).options(name="look for a GPU")
    try:
        return ray.get(ask.remote(plan.config.device))
    except UserError as error:
        cause = getattr(error, "cause", error)
        raise UserError(f"{plan.config.origin}: on the cluster's GPU node: {cause}") from None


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
