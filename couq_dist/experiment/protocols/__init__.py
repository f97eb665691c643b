"""Protocols by name. A protocol says which samples arrive in which task."""

from couq_dist.errors import UserError, suggest
from couq_dist.experiment.protocols.base import BaseProtocol, Split
from couq_dist.experiment.protocols.discovery import CategoryDiscovery
from couq_dist.experiment.protocols.open_world import Protocol
from couq_dist.methods.registry import import_subclass

__all__ = ["PROTOCOLS", "BaseProtocol", "CategoryDiscovery", "Protocol", "Split", "protocol_class"]

PROTOCOLS: dict[str, type[BaseProtocol]] = {
    "open_world": Protocol,
    "discovery": CategoryDiscovery,
}


def protocol_class(name: str, folder: str = ".") -> type[BaseProtocol]:
    """The protocol called `name`, or a user's `module:Class` from `folder` or Python's path."""
    if ":" in name:
        return import_subclass(name, folder, BaseProtocol, "protocol")
    if name not in PROTOCOLS:
        raise UserError(f"There is no protocol {name!r}. {suggest(name, PROTOCOLS)}")
    return PROTOCOLS[name]
