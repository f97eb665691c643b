"""Changing a model: one writer at a time, and a new version whole or not at all."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pyarrow as pa

from couq_dist.compute.backend import Backend, DeviceChoice, resolve_device
from couq_dist.deploy import ledger
from couq_dist.deploy.ledger import Ledger
from couq_dist.deploy.model import Model
from couq_dist.deploy.versions import (
    EXAMPLES_SCHEMA,
    Index,
    ModelFolder,
    Version,
    write_record,
    write_table,
)
from couq_dist.errors import UserError
from couq_dist.io.location import Location, Place
from couq_dist.io.locks import folder_lock

log = logging.getLogger(__name__)

ADAPTATION, JOURNAL, JOURNAL_POOL = "adaptation", "journal.json", "pool.npz"
_DRAFT = ".draft"


@dataclass(frozen=True)
class Transaction:
    """A locked model. Its methods are the only ways in which a model's folder changes."""

    folder: ModelFolder

    def load(self, device: DeviceChoice) -> tuple[Model, Ledger]:
        """The current version."""
        model = self.folder.load(Backend(resolve_device(device)))
        labels = Ledger.read(self.folder, self.folder.current)
        # An example may since have been corrected, and the first release also took guesses.
        given = set(zip(labels.column("id"), labels.column("label"), strict=True))
        examples = {
            name: [e for e in own if (e.id, name) in given] for name, own in model.examples.items()
        }
        return replace(model, examples=examples), labels

    def commit(
        self,
        model: Model,
        labels: Ledger,
        event: str,
        *,
        files: Mapping[str, bytes] | None = None,
        is_fit: bool = False,
        candidate: bool = False,
        adaptation: str | None = None,
    ) -> Version:
        """Add the next version. With an `adaptation` key, it takes over that one's folder."""
        folder, previous = self.folder, self.folder.find_current()
        candidate = candidate and previous is not None
        version = Version(
            number=folder.next_number,
            parent=None if is_fit else previous,
            previous=previous,
            created=datetime.now(UTC).replace(microsecond=0),
            event=event,
            method=model.method.name,
            classes=list(model.classes),
            candidate=candidate,
            adaptation=adaptation,
        )
        draft = folder.path / (ADAPTATION if adaptation else _DRAFT)
        examples = [
            {"label": name, **example._asdict()}
            for name, own in model.examples.items()
            for example in own
        ]
        write_table(pa.Table.from_pylist(examples, EXAMPLES_SCHEMA), draft / "examples.parquet")
        write_table(labels.table, draft / ledger.FILE)
        for name, content in {"learner.safetensors": model.to_bytes(), **(files or {})}.items():
            Location.of(draft / name).write(content)
        write_record(version, draft / "version.json")

        target = folder.of_version(version.number)
        target.parent.mkdir(exist_ok=True)
        self._point(previous or 0, newest=version.number - (not candidate))
        draft.rename(target)
        if not candidate:
            self.make_current(version.number)
        self.tidy()
        if not candidate and (folder.path / ADAPTATION / JOURNAL).exists():
            log.warning("An adaptation of an earlier version is unfinished. It waits for that one.")
        return version

    def make_current(self, number: int) -> None:
        self._point(number, newest=self.folder.next_number - 1)

    def delete(self, number: int) -> None:
        self.make_current(self.folder.current)  # records the highest number, so that none recurs
        self.folder.of_version(number).rename(self.folder.path / _DRAFT)
        self.tidy()

    def tidy(self) -> None:
        """Remove what a change needed only while it ran, also if it was killed."""
        root = self.folder.path
        shutil.rmtree(root / _DRAFT, ignore_errors=True)
        drafts = [f"{place}.*{_DRAFT}" for place in ("", f"{ADAPTATION}/", "versions/*/")]
        for pattern in (*drafts, f"versions/*/{JOURNAL}", f"versions/*/{JOURNAL_POOL}"):
            for file in root.glob(pattern):
                file.unlink()

    def _point(self, current: int, newest: int) -> None:
        write_record(Index(restored=current, newest=newest), self.folder.path / "model.json")


def check_usable(model: Place) -> None:
    """Raise unless this is a model, or new or empty: other folders are not ours to write in."""
    folder = ModelFolder(model)
    if folder.path.is_file():
        raise UserError(f"{folder} is a file, and a model is a folder. Choose another name.")
    if folder.location.children():
        folder.index()


@contextmanager
def changing(model: Place, create: bool = False) -> Iterator[Transaction]:
    """A model for one writer. Readers need no lock."""
    folder = ModelFolder(model)
    path = folder.path  # which refuses a bucket before anything is read from it
    if create:
        check_usable(model)
        if not (path / "model.json").exists():
            write_record(Index(restored=0, newest=0), path / "model.json")
    folder.index()  # no lock file is left in a folder that is no model
    taken = UserError(f"Another couq is changing {folder}. Let it end, or stop it.")
    with folder_lock(path, taken):
        transaction = Transaction(folder)
        transaction.tidy()
        yield transaction
