"""`classes`: list, rename, merge and remove a model's classes."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from couq_dist.compute.backend import Backend, DeviceChoice
from couq_dist.data.names import label_text, looks_like_no_label, same_spelling
from couq_dist.deploy.ledger import Ledger
from couq_dist.deploy.transaction import changing
from couq_dist.deploy.versions import ModelFolder, Version
from couq_dist.errors import UserError, suggest
from couq_dist.io.location import Place

_UNNAMED = re.compile(r"unnamed group \d+")


class KnownClass(NamedTuple):
    name: str
    labels: int
    """How many it was given, as far as they are recorded."""
    accuracy: float | None
    """On those that the model keeps, each judged by a fit without it."""


def list_classes(model: Place, version: int | None = None) -> list[KnownClass]:
    """A version's classes, by name.

    Parameters
    ----------
    model : the model's folder, or its URI.
    version : by default, the current one.

    Examples
    --------
    >>> couq_dist.list_classes("model")[0]  # doctest: +SKIP
    KnownClass(name='Forest', labels=500, accuracy=0.98)
    """
    folder = ModelFolder(model)
    number = folder.chosen(version)
    loaded, counts = folder.load(Backend(), number), Counter(Ledger.read(folder, number).named())
    accuracy = loaded.held_out_accuracy()
    return [KnownClass(name, counts[name], accuracy.get(name)) for name in sorted(loaded.classes)]


def change_classes(
    model: Place,
    rename: Mapping[str, str] | None = None,
    remove: Collection[str] = (),
    *,
    literal_labels: Collection[str] = (),
    candidate: bool = False,
    device: DeviceChoice = "auto",
) -> Version:
    """Rename, merge and remove classes, all at once, as the model's next version.

    Parameters
    ----------
    model : the model's folder.
    rename : the new name of each class. Classes that end with one name are merged.
    remove : classes to forget, with their labels.
    literal_labels : new names that only look like no class, or like another.
    candidate : save the version without making it current.
    device : where to compute.

    Examples
    --------
    >>> couq_dist.change_classes("model", {"Meadow": "Pasture"}, ["Cloud"])  # doctest: +SKIP
    """
    remove = [remove] if isinstance(remove, str) else remove
    with changing(model) as transaction:
        before, labels = transaction.load(device)
        renamed = {_class(old, before.classes): new for old, new in (rename or {}).items()}
        changes: dict[str, str | None] = {_class(name, before.classes): None for name in remove}
        if both := renamed.keys() & changes.keys():
            raise UserError(f"{both.pop()!r} is both renamed and removed. Choose one.")
        names = [name for name in before.classes if name not in (*renamed, *changes)]
        for old, new in renamed.items():
            names.append(_new_name(new, names, literal_labels))
            changes[old] = names[-1]
        if all(old == new for old, new in changes.items()):
            raise UserError("Nothing would change. Name a class to rename or to remove.")
        event = ", ".join(_event(old, new, names) for old, new in changes.items())
        after = before.relabelled(changes)
        return transaction.commit(after, labels.relabelled(changes), event, candidate=candidate)


def _class(given: object, classes: Sequence[str]) -> str:
    name = given if given in classes else label_text(given) or ""
    if name in classes:
        return str(name)
    if _UNNAMED.fullmatch(str(name)):
        raise UserError(f"{name!r} is no class yet. `couq adapt` with a budget names it.")
    raise UserError(f"The model has no class {given!r}. {suggest(str(name), classes)}")


def _new_name(given: object, others: Sequence[str], literal: Collection[str]) -> str:
    name = label_text(given)
    if name is None or _UNNAMED.fullmatch(name):
        raise UserError(f"{given!r} cannot be a class's name. Choose another.")
    if name in others or name in literal:
        return name
    confirm = f"confirm the name with --literal-label {shlex.quote(name)}"
    if alike := [other for other in others if same_spelling(name, other)]:
        raise UserError(f"{name!r} is like {alike[0]!r}. Write that to merge, or {confirm}")
    if looks_like_no_label(name):
        raise UserError(f"{name!r} does not look like a class. Use --remove, or {confirm}")
    return name


def _event(old: str, new: str | None, names: Sequence[str]) -> str:
    if new is None:
        return f"removed {old}"
    return f"merged {old} into {new}" if names.count(new) > 1 else f"renamed {old} to {new}"
