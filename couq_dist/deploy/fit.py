"""`fit`: a model from labelled data."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from couq_dist.compute.backend import Backend, DeviceChoice, resolve_device
from couq_dist.deploy.evaluate import Marks
from couq_dist.deploy.inputs import Given
from couq_dist.deploy.labelled import Splits, read_labelled
from couq_dist.deploy.ledger import Ledger
from couq_dist.deploy.limits import check_width
from couq_dist.deploy.model import Model
from couq_dist.deploy.multi_block import report_multi_block
from couq_dist.deploy.suspects import Suspect, find_suspects, suspects_file
from couq_dist.deploy.transaction import changing, check_usable
from couq_dist.deploy.versions import ModelFolder, Version
from couq_dist.errors import UserError
from couq_dist.io.location import Place
from couq_dist.io.text import printable
from couq_dist.methods import resolve

log = logging.getLogger(__name__)

_NAMES_SHOWN = 10
_SIGNIFICANCE = 0.01


class Fitted(Version):
    """A new version, and the labels that look wrong, the most doubtful first."""

    suspects: list[Suspect]


def fit(
    source: Given,
    model: Place,
    *,
    method: str = "propagation",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    candidate: bool = False,
    device: DeviceChoice = "auto",
) -> Fitted:
    """Learn the classes of a labelled source, less its test split, starting from nothing.

    Parameters
    ----------
    source : labelled images or embeddings, as `Input` takes them.
    model : a new or empty folder, or a model, which gains a version.
    method : any of the package's methods, or "my_module:MyLearner".
    settings : that method's settings.
    seed : of the learner, now and in every later change.
    candidate : save the version without making it current.
    device : where to compute.

    Examples
    --------
    >>> couq_dist.fit("labelled", "model").classes  # doctest: +SKIP
    ['Forest', 'Pasture', 'River']
    """
    chosen, backend = resolve(method, settings or {}), Backend(resolve_device(device))
    if seed < 0:
        raise UserError(f"The seed is {seed}. Give 0 or more.")
    check_usable(model)
    splits = read_labelled(source, backend.device)
    train, pool = splits.train, splits.train.pool
    check_width(pool.vectors.shape[1], pool.origin)
    fitted = Model.fit(chosen, pool.vectors, train.names, splits.space, seed, backend, pool.groups)
    fitted, suspects = replace(fitted, examples=train.examples()), find_suspects(fitted, train)
    if len(fitted.classes) == 1:
        log.warning(
            f"{pool.origin} has a single class, {fitted.classes[0]!r}, so the model can only flag "
            "what is unlike it. If there should be more, check its folders or its label column."
        )
    report_test_split(fitted, splits)
    report_multi_block(fitted)

    with changing(model, create=True) as transaction:
        _say_what_is_left_behind(transaction.folder, fitted.classes)
        version = transaction.commit(
            fitted,
            Ledger.of_pool(pool, train.names, transaction.folder.next_number),
            f"fitted on {pool.name}",
            files=suspects_file(suspects),
            is_fit=True,
            candidate=candidate,
        )
    return Fitted(**dict(version), suspects=suspects)


def report_test_split(model: Model, splits: Splits) -> None:
    """The source's own held-out samples check the accuracy and the false-alarm rate."""
    from scipy.special import bdtrc

    if not len(test := splits.test):
        return
    marks = Marks.of(model, test, model.threshold())
    known, others = marks.is_novel[marks.is_known], marks.is_novel[~marks.is_known]
    if not len(known):
        log.warning(
            f"The test split shares no class with training: it has {_listed(marks.names)}. "
            "It gives no accuracy. Check its folders or its labels."
        )
    elif model.learner.classifies:
        log.info(f"Accuracy on the {len(test)} held-out samples: {marks.is_right.mean():.1%}")
    if copies := np.isin(test.pool.keys, splits.train.pool.keys).sum():
        log.warning(
            f"{copies} of the {len(test)} held-out samples are copies of training ones, so these "
            "figures say too little of new samples."
        )
    if len(others):
        log.info(f"{len(others)} are of classes that it lacks, and {others.mean():.1%} look novel.")
    if len(known):
        rate = model.false_alarm_rate
        log.info(f"False alarms on known classes: {known.mean():.1%}, for a promised {rate:.0%}")
        if known.sum() and bdtrc(known.sum() - 1, len(known), 1.5 * rate) < _SIGNIFICANCE:
            log.warning(
                "That is too many. If the training samples are frames or bursts, name their scenes "
                "with --group-column. If not, the held-out ones differ from them."
            )


def _say_what_is_left_behind(folder: ModelFolder, classes: Sequence[str]) -> None:
    if (current := folder.find_current()) and (version := folder.version(current)):
        lost = [name for name in version.classes if name not in classes]
        and_classes = f", including its classes {_listed(lost)}" if lost else ""
        log.warning(
            f"A fit starts from nothing, and leaves behind what version {current} has "
            f"learnt{and_classes}. `couq add` builds on a version; `couq restore` goes back."
        )


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return printable(", ".join(names[:_NAMES_SHOWN])) + more
