"""The adaptation in progress, on disk, so that no answer is lost."""

import io
import logging
from collections import defaultdict
from dataclasses import replace
from datetime import datetime

import numpy as np

from couq_dist.data.names import DONT_KNOW
from couq_dist.deploy.labelling.interview import Transcript
from couq_dist.deploy.labelling.label_file import write_labels
from couq_dist.deploy.pool import Pool
from couq_dist.deploy.transaction import ADAPTATION, JOURNAL, JOURNAL_POOL
from couq_dist.deploy.versions import (
    Damaged,
    ModelFolder,
    Versioned,
    read_record,
    reading,
    write_record,
)
from couq_dist.errors import UserError
from couq_dist.io.location import Location

log = logging.getLogger(__name__)

_SAME_EMBEDDING = 0.98  # a cosine that allows for another precision
_RESTART = "To set it aside and keep its answers as a label file, add --restart."


class JournalRecord(Transcript, Versioned):
    version: int
    origin: str
    key: str | None = None  # of the pool and the budget


def unfinished(folder: ModelFolder) -> JournalRecord | None:
    """The adaptation in progress, if there is one that can be read."""
    try:
        return read_record(JournalRecord, folder.path / ADAPTATION / JOURNAL)
    except Damaged:
        return None


class Journal:
    """Resumes the folder's adaptation, or begins one.

    The pool's features are kept with the answers. People add and delete images while they
    label, and the questions must not change under them. `by_id` says that answers will come
    from a label file, which knows a sample only by its id.
    """

    def __init__(
        self, folder: ModelFolder, pool: Pool, budget: int, key: str, *, restart: bool, by_id: bool
    ) -> None:
        self._folder = folder
        self.path = folder.path / ADAPTATION
        self.queries, self._answers = self.path / "queries.csv", self.path / "answers.csv"
        self.pool = pool
        self.transcript = JournalRecord(
            budget=budget, version=folder.current, origin=pool.origin, key=key
        )
        is_begun = any(file.exists() for file in (self.path / JOURNAL, self._answers))
        if not (is_begun and self._resumes(restart, by_id or self.queries.exists())):
            self._keep_pool()
        self.keep()

    def keep(self) -> None:
        write_record(self.transcript, self.path / JOURNAL)
        self._write_answers(self.transcript, self.pool)

    def write_queries(self, rows: list[int]) -> None:
        write_labels(self.queries, [(self.pool.ids[row], "") for row in rows])

    def _resumes(self, restart: bool, by_id: bool) -> bool:
        try:
            record, begun = read_record(JournalRecord, self.path / JOURNAL), self._kept_pool()
        except Damaged as damage:
            if not restart:
                raise UserError(f"{damage}. The adaptation cannot go on. {_RESTART}") from None
            self._set_aside()
            return False
        found = _find(begun, self.pool)
        moved = sum(id not in (None, old) for id, old in zip(found, begun.ids, strict=True))
        is_same_pool = 2 * found.count(None) < len(found)
        kept = _under_ids(begun, found, self.pool) if is_same_pool else begun

        if record.version != self.transcript.version:
            obstacle = f"restore version {record.version}"
        elif not is_same_pool:
            obstacle = "give that pool"
        elif moved and by_id:
            obstacle = (
                f"give that pool as it was: {moved:,} of its samples have changed ids, as rows do "
                "in a table without an id column, so a label could be for either of two samples"
            )
        elif record.budget != self.transcript.budget:
            obstacle = f"give --budget {record.budget}"
        else:
            obstacle = None

        if not obstacle and not restart:
            if added := len(set(self.pool.ids) - set(found)):
                log.warning("%d samples were added since this adaptation began: left out.", added)
            log.info("Resuming after %d answers.", len(record.answers))
            self.pool, self.transcript = kept, record
            if moved:
                self._keep_pool()
            return True
        if not record.answers and not self.queries.exists():
            return False
        if not restart:
            raise UserError(
                f"{self._folder} has an unfinished adaptation to {record.origin}, with "
                f"{len(record.answers)} answers. To go on with it, {obstacle}. {_RESTART}"
            )
        self._write_answers(record, kept)
        self._set_aside()
        return False

    def _keep_pool(self) -> None:
        content, groups = io.BytesIO(), [group or "" for group in self.pool.groups or ()]
        np.savez(content, ids=self.pool.ids, vectors=self.pool.vectors, groups=groups)
        Location.of(self.path / JOURNAL_POOL).write(content.getvalue())

    def _kept_pool(self) -> Pool:
        file = self.path / JOURNAL_POOL
        with reading(file), file.open("rb") as stream, np.lib.npyio.NpzFile(stream) as saved:
            ids, groups = saved["ids"].tolist(), saved.get("groups", np.array([])).tolist()
            named = [group or None for group in groups] or None
            return replace(self.pool, ids=ids, vectors=saved["vectors"], groups=named)

    def _set_aside(self) -> None:
        aside = self._folder.path / "set-aside" / f"{datetime.now():%Y-%m-%d-%H%M%S-%f}"
        aside.parent.mkdir(exist_ok=True)
        self.path.rename(aside)
        (aside / JOURNAL_POOL).unlink(missing_ok=True)
        answers = aside / self._answers.name
        kept = answers if answers.exists() else aside
        log.warning("The unfinished adaptation's answers are in %s", kept)

    def _write_answers(self, transcript: Transcript, pool: Pool) -> None:
        answers = [(pool.ids[row], name or DONT_KNOW) for row, name in transcript.answers.items()]
        write_labels(self._answers, answers)


def _find(begun: Pool, pool: Pool) -> list[str | None]:
    """The id that each of the samples begun with has in the pool now, or None if it has left."""
    row_of, found = {id: row for row, id in enumerate(pool.ids)}, list[str | None]()
    for id, key in zip(begun.ids, begun.keys, strict=True):
        found.append(id if id in row_of and pool.keys[row_of[id]] == key else None)
    unclaimed, claimed = defaultdict(list), set(found)
    for id, key in zip(pool.ids[::-1], pool.keys[::-1], strict=True):
        if id not in claimed:
            unclaimed[key].append(id)
    missing = [row for row, id in enumerate(found) if id is None]
    old_ids = set(begun.ids)
    for row in missing:
        alike = unclaimed[begun.keys[row]]
        # A file that was only renamed counts as one that left and one that came.
        if alike and (begun.ids[row] in row_of or alike[-1] in old_ids):
            found[row] = alike.pop()
    claimed = set(found)
    for row in missing:
        id = begun.ids[row]
        if found[row] is None and id in row_of and id not in claimed:
            is_same = begun.directions[row] @ pool.directions[row_of[id]] > _SAME_EMBEDDING
            found[row] = id if is_same else None
    return found


def _under_ids(begun: Pool, found: list[str | None], pool: Pool) -> Pool:
    """A sample that has left keeps its id, unless another has taken that."""
    taken = set(pool.ids)
    old_ids = (f"{id} (removed)" if id in taken else id for id in begun.ids)
    return replace(begun, ids=[id or old for id, old in zip(found, old_ids, strict=True)])
