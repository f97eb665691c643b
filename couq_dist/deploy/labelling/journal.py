"""The adaptation in progress, on disk, so that no answer is lost."""

import io
import logging
from dataclasses import replace
from datetime import datetime

import numpy as np

from couq_dist.deploy.labelling.interview import Transcript
from couq_dist.deploy.labelling.label_file import write_labels
from couq_dist.deploy.labelling.names import DONT_KNOW
from couq_dist.deploy.model import Model
from couq_dist.deploy.pool import Pool
from couq_dist.deploy.versions import (
    ModelFolder,
    Version,
    Versioned,
    read_record,
    reading,
    write_record,
)
from couq_dist.errors import UserError
from couq_dist.io.location import Location

log = logging.getLogger(__name__)

_SAME_EMBEDDING = 0.98  # a cosine that allows for another precision, but not another image


class _Record(Transcript, Versioned):
    version: int
    origin: str


class Journal:
    """Resumes the folder's adaptation, or begins one.

    The pool's features are kept with the answers. People add and delete images while they
    label, and the questions must not change under them.
    """

    def __init__(self, folder: ModelFolder, pool: Pool, budget: int, restart: bool) -> None:
        self._folder = folder
        self.path = folder.adaptation
        self.queries = self.path / "queries.csv"
        self._record_path = self.path / "journal.json"
        self._pool_path = self.path / "pool.npz"
        self.pool = pool
        self.transcript = _Record(budget=budget, version=folder.current, origin=pool.origin)
        if self._record_path.exists() and self._resumes(restart):
            return
        content = io.BytesIO()
        np.savez(content, ids=np.array(pool.ids), vectors=pool.vectors)
        Location.of(self._pool_path).write(content.getvalue())
        self.keep()

    def keep(self) -> None:
        write_record(self.transcript, self._record_path)

    def write_queries(self, rows: list[int]) -> None:
        write_labels(self.queries, [(self.pool.ids[row], "") for row in rows])

    def commit(self, model: Model) -> Version:
        """End the adaptation: its folder becomes the model's next version."""
        self._write_answers(self.transcript, self.pool)
        version = self._folder.add(model, f"adapted to {self.pool.name}", draft=self.path)
        for spent in (self._record_path, self._pool_path):
            (self._folder.of_version(version.number) / spent.name).unlink()
        return version

    def _resumes(self, restart: bool) -> bool:
        record = read_record(_Record, self._record_path)
        with reading(self._pool_path), np.load(self._pool_path) as saved:
            kept = replace(self.pool, ids=saved["ids"].tolist(), vectors=saved["vectors"])
        obstacle = self._obstacle(record, kept)
        if not obstacle and not restart:
            if added := len(set(self.pool.ids) - set(kept.ids)):
                log.warning("%d samples were added since this adaptation began: left out.", added)
            log.info("Resuming after %d answers.", len(record.answers))
            self.pool, self.transcript = kept, record
            return True
        if not record.answers and not self.queries.exists():
            return False
        if not restart:
            raise UserError(
                f"{self._folder.path} has an unfinished adaptation to {record.origin}, with "
                f"{len(record.answers)} answers. To go on with it, {obstacle}. To set it aside "
                "and keep its answers as a label file, add --restart."
            )
        self._write_answers(record, kept)
        aside = self._folder.path / "set-aside" / f"{datetime.now():%Y-%m-%d-%H%M%S-%f}"
        aside.parent.mkdir(exist_ok=True)
        self.path.rename(aside)
        (aside / self._pool_path.name).unlink()
        log.warning("The unfinished adaptation's answers are in %s", aside / "answers.csv")
        return False

    def _obstacle(self, record: _Record, kept: Pool) -> str | None:
        if record.version != self.transcript.version:
            return f"restore version {record.version}"
        if not _mostly_same(kept, self.pool):
            return "give that pool"
        if record.budget != self.transcript.budget:
            return f"give --budget {record.budget}"
        return None

    def _write_answers(self, transcript: Transcript, pool: Pool) -> None:
        answers = [(pool.ids[row], name or DONT_KNOW) for row, name in transcript.answers.items()]
        write_labels(self.path / "answers.csv", answers)


def _mostly_same(kept: Pool, pool: Pool) -> bool:
    """Whether most of the kept samples are still there, under the same ids."""
    _, kept_rows, rows = np.intersect1d(kept.ids, pool.ids, return_indices=True)
    cosines = np.vecdot(kept.directions[kept_rows], pool.directions[rows])
    return bool(2 * np.sum(cosines > _SAME_EMBEDDING) > len(kept.ids))
