"""`adapt`: the next version of a model, from a pool and a few answers."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from couq_dist.compute.backend import DeviceChoice
from couq_dist.deploy.inputs import Given, read_for
from couq_dist.deploy.labelling.conclusion import Conclusion
from couq_dist.deploy.labelling.interview import Interview
from couq_dist.deploy.labelling.journal import Journal, unfinished
from couq_dist.deploy.labelling.label_file import LabelFiles
from couq_dist.deploy.labelling.summary import Adapted
from couq_dist.deploy.ledger import Ledger
from couq_dist.deploy.pool import Pool
from couq_dist.deploy.rounds import ask_ahead
from couq_dist.deploy.transaction import Transaction, changing
from couq_dist.deploy.versions import ModelFolder, reading
from couq_dist.errors import UserError
from couq_dist.io.keys import content_key, digest
from couq_dist.io.location import Place

log = logging.getLogger(__name__)

_SUMMARY = "summary.json"


@dataclass(frozen=True)
class Waiting:
    """An adaptation that has stopped for want of answers to the questions in `queries`.

    Attributes
    ----------
    queries : a CSV file with a row for each open question, to fill in.
    ids : the samples in it.
    labels_used : the answers so far.

    Examples
    --------
    >>> couq_dist.adapt("week-1", "model", 40, labels="labels.csv").ids[:1]  # doctest: +SKIP
    ['line-2/0417.jpg']
    """

    queries: Path
    ids: list[str]
    labels_used: int


def adapt(
    pool: Given,
    model: Place,
    budget: int,
    *,
    labels: Place | None = None,
    label_column: str | None = None,
    new_classes: Collection[str] = (),
    rounds: int | None = None,
    candidate: bool = False,
    restart: bool = False,
    port: int = 0,
    announce: Callable[[str], None] = print,
    device: DeviceChoice = "auto",
) -> Adapted | Waiting:
    """Find and learn what is new in a pool, with at most `budget` labels.

    The same call resumes an adaptation that was interrupted, or that returned `Waiting`. Once it
    has ended, the same call changes nothing, and returns its summary again.

    Parameters
    ----------
    pool : unlabelled images or embeddings, as `Input` takes them.
    model : the model's folder.
    budget : the most labels to ask for. 0 only groups what is new.
    labels : a CSV file of answers. Without it, they come from a page.
    label_column : the column of that file that holds them, if it has no usual name.
    new_classes : labels in that file that only look like typos.
    rounds : the most times to wait for that file. 1 asks everything at once.
    candidate : save the version without making it current.
    restart : set an unfinished adaptation aside, or adapt to a pool a second time.
    port : the page's. 0 takes a free one.
    announce : called with the page's address.
    device : where to compute.

    Examples
    --------
    >>> print(couq_dist.adapt("week-1", "model", 40, labels="labels.csv"))  # doctest: +SKIP
    Version 2: 1 new class
    """
    _check(budget, labels, label_column, rounds)
    with changing(model) as transaction:
        folder, (current, given) = transaction.folder, transaction.load(device)
        if budget and not current.method.uses_budget:
            log.warning("The method %s asks for no labels.", current.method.name)
        if not budget and current.method.uses_budget and not current.learner.discovers:
            log.warning("The method %s needs labels to find a new class.", current.method.name)
        offered = read_for(pool, current)[0]
        key = content_key(digest(np.sort(offered.keys).tobytes()).hex(), budget)
        if not restart and (earlier := _ended_before(folder, key, candidate)):
            return earlier

        journal = Journal(folder, offered, budget, key, restart=restart, by_id=bool(labels))
        kept, transcript = journal.pool, journal.transcript
        files = [Path(labels)] if labels else []
        files += [journal.queries] if journal.queries.exists() else []
        answers = LabelFiles(files, kept.ids, new_classes, label_column)
        interview = Interview(current, kept.vectors, transcript, journal.keep, kept.groups)
        answers.answer(interview)
        if rounds and interview.questions:
            ask_ahead(current, kept, transcript, rounds)
            journal.keep()
            answers.answer(interview)

        def save(conclusion: Conclusion) -> Adapted:
            return _save(conclusion, kept, given, transaction, key, candidate)

        if labels and (rows := interview.questions):
            journal.write_queries(rows)
            ids = [kept.ids[row] for row in rows]
            return Waiting(journal.queries, ids, len(transcript.answers))
        if labels or not (interview.questions or transcript.answers):
            return save(Conclusion(interview, kept))

        from couq_dist.deploy.labelling.page import Page

        if kept.image is None:
            log.info("The pool holds no images, so the page shows ids. --images DIR supplies them.")
        journal.queries.unlink(missing_ok=True)  # read by now; left, it would reverse an undo
        return Page(interview, kept, save).serve(port, announce)


def _check(budget: int, labels: Place | None, label_column: str | None, rounds: int | None) -> None:
    if budget < 0:
        raise UserError(f"The budget is {budget}. Give a number of labels, 0 or more.")
    if rounds is not None and rounds < 1:
        raise UserError(f"--rounds is {rounds}. Give 1 or more.")
    if (rounds or label_column) and not labels:
        option = "--rounds" if rounds else "--label-column"
        raise UserError(f"{option} is for answers from a file. Name it with --labels.")
    if labels and not Path(labels).is_file():
        raise UserError(
            f"There is no label file {labels}. To begin with no answers, make one that holds only "
            "the header id,label."
        )


def _save(
    conclusion: Conclusion,
    pool: Pool,
    given: Ledger,
    transaction: Transaction,
    key: str,
    candidate: bool,
) -> Adapted:
    summary = conclusion.summary(transaction.folder, candidate)
    named = {row: name for row, name in conclusion.answers.items() if name is not None}
    stored = replace(summary, contact_sheet=Path(summary.contact_sheet.name))  # a model may move
    transaction.commit(
        conclusion.model,
        given + Ledger.of_pool(pool.take(list(named)), list(named.values()), summary.version),
        f"adapted to {pool.name}",
        files={
            summary.contact_sheet.name: conclusion.sheet(summary).encode(),
            _SUMMARY: TypeAdapter(Adapted).dump_json(stored),
        },
        candidate=candidate,
        adaptation=key,
    )
    return summary


def _ended_before(folder: ModelFolder, key: str, candidate: bool) -> Adapted | None:
    """The summary of this adaptation, if it is among those that led to the current version."""
    if (record := unfinished(folder)) and record.key == key:
        return None
    current = folder.current
    versions = list(takewhile(lambda version: version.adaptation, folder.lineage(current)))
    if candidate:
        later = (folder.version(number) for number in folder.numbers() if number > current)
        versions += [each for each in later if each and each.candidate and each.parent == current]
    if not (numbers := [version.number for version in versions if version.adaptation == key]):
        return None
    place = folder.of_version(number := max(numbers))
    log.warning(
        f"Version {number} has learnt this pool with this budget already, so nothing changes. To "
        "give other answers, `couq restore` first. To spend a second budget on it, add --restart."
    )
    with reading(place / _SUMMARY):
        summary = TypeAdapter(Adapted).validate_json((place / _SUMMARY).read_bytes())
    return replace(summary, contact_sheet=place / summary.contact_sheet)
