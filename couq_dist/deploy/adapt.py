"""`adapt`: the next version of a model, from a pool and a few answers."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from couq_dist.compute.backend import Backend, DeviceChoice, resolve_device
from couq_dist.deploy.inputs import Given, read_for
from couq_dist.deploy.labelling.interview import Interview
from couq_dist.deploy.labelling.journal import Journal
from couq_dist.deploy.labelling.label_file import LabelFiles
from couq_dist.deploy.labelling.summary import Adapted, count_classes, members, summary_page
from couq_dist.deploy.pool import EXAMPLES
from couq_dist.deploy.versions import ModelFolder
from couq_dist.errors import UserError
from couq_dist.io.location import Location, Place

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Waiting:
    """An adaptation that has stopped for want of answers to the questions in `queries`."""

    queries: Path
    ids: list[str]
    labels_used: int


def adapt(
    pool: Given,
    model: Place,
    budget: int,
    *,
    labels: Place | None = None,
    new_classes: Collection[str] = (),
    restart: bool = False,
    port: int = 0,
    announce: Callable[[str], None] = print,
    device: DeviceChoice = "auto",
) -> Adapted | Waiting:
    """Find and learn what is new in a pool, with at most `budget` labels.

    Answers come from the CSV file `labels`, or else from a page whose address goes to `announce`.
    The same call resumes an adaptation that was interrupted, or that returned `Waiting`.
    """
    if budget < 0:
        raise UserError(f"The budget is {budget}. Give a number of labels, 0 or more.")
    if labels and not Path(labels).is_file():
        raise UserError(
            f"There is no label file {labels}. To begin with no answers, make one that holds only "
            "the header id,label."
        )
    with ModelFolder(model).locked() as folder:
        current = folder.load(Backend(resolve_device(device)))
        if budget and not current.method.uses_budget:
            log.warning("The method %s asks for no labels.", current.method.name)
        if not budget and current.method.uses_budget and not current.learner.discovers:
            log.warning("The method %s needs labels to find a new class.", current.method.name)
        journal = Journal(folder, read_for(pool, current)[0], budget, restart)
        files = [Path(labels)] if labels else []
        files += [journal.queries] if journal.queries.exists() else []
        answers = LabelFiles(files, journal.pool.ids, new_classes)
        interview = Interview(current, journal.pool.vectors, journal.transcript, journal.keep)
        answers.answer(interview)

        if labels and (rows := interview.questions):
            journal.write_queries(rows)
            ids = [journal.pool.ids[row] for row in rows]
            return Waiting(journal.queries, ids, len(interview.transcript.answers))
        if labels or not (interview.questions or interview.transcript.answers):
            return _conclude(interview, journal, folder)

        from couq_dist.deploy.labelling.page import Page

        if journal.pool.image is None:
            log.info("The pool holds no images, so the page shows ids. --images DIR supplies them.")
        journal.queries.unlink(missing_ok=True)  # read by now; left, it would reverse an undo
        page = Page(interview, journal.pool, lambda: _conclude(interview, journal, folder))
        return page.serve(port, announce)


def _conclude(interview: Interview, journal: Journal, folder: ModelFolder) -> Adapted:
    model, pool, answers = interview.finish(), journal.pool, interview.transcript.answers
    named = {row: name for row, name in answers.items() if name is not None}
    predicted = dict(enumerate(model.predict(pool.vectors))) if model.learner.classifies else {}
    rows, answered = members((predicted | named).items()), members(named.items())

    examples = {}
    for name in model.classes:
        vouched = [*model.examples.get(name, ()), *pool.examples(answered.get(name, []))]
        shown = [example for example in vouched if example.jpeg or not pool.image]
        if len(shown) < EXAMPLES:
            shown += pool.examples([row for row in rows.get(name, []) if row not in named])
        examples[name] = shown[:EXAMPLES]

    summary = Adapted(
        version=folder.next_number,
        classes=count_classes(rows, list(answers.values()), interview.model.classes),
        pool_size=len(pool.ids),
        labels_used=len(answers),
        contact_sheet=folder.of_version(folder.next_number) / "summary.html",
    )
    page = summary_page(summary, rows, pool)
    Location.of(journal.path / summary.contact_sheet.name).write(page.encode())
    journal.commit(replace(model, examples=examples))
    return summary
