"""A model on disk: numbered versions that never change, one of which is current.

model.json                the format, and the version that `restore` chose
versions/N/               version.json, learner.safetensors, examples.parquet
adaptation/               the adaptation in progress, which becomes the next version
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self, TypeVar
from zipfile import BadZipFile

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from couq_dist.compute.backend import Backend
from couq_dist.deploy.model import Example, Model
from couq_dist.errors import UserError
from couq_dist.io.formats import MODELS
from couq_dist.io.location import Location, Place

_EXAMPLES = pa.schema({"label": pa.string(), "id": pa.string(), "jpeg": pa.binary()})

Record = TypeVar("Record", bound=BaseModel)


class Versioned(BaseModel):
    format: int = MODELS.version


class _Index(Versioned):
    # A restored version is current until a newer one than `newest` exists. Adding a version
    # is then one rename, which no crash can leave half done.
    restored: int
    newest: int


class Version(BaseModel):
    number: int
    parent: int | None
    created: datetime
    event: str
    method: str
    classes: list[str]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names a file of the model that a copy or a disk has damaged."""
    try:
        yield
    except (OSError, ValidationError, pa.ArrowInvalid, BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{path} is missing, damaged, or not a couq model's: {cause}") from None


def read_record(kind: type[Record], path: Path) -> Record:
    with reading(path):
        content = path.read_bytes()
        MODELS.check(Versioned.model_validate_json(content).format, path)
        return kind.model_validate_json(content)


def write_record(record: BaseModel, path: Path) -> None:
    Location.of(path).write(record.model_dump_json(indent=1).encode())


class ModelFolder:
    def __init__(self, path: Place) -> None:
        if "://" in os.fspath(path):
            raise UserError("A model is a local folder, not a URI. Copy it here first.")
        self.path = Path(path).expanduser()
        self.adaptation = self.path / "adaptation"
        self._index_path = self.path / "model.json"

    def of_version(self, number: int) -> Path:
        return self.path / "versions" / str(number)

    def check_usable(self) -> None:
        """Raise unless this is a model, or new or empty: other folders are not ours to write in."""
        if self.path.is_file():
            raise UserError(f"{self.path} is a file, and a model is a folder. Choose another name.")
        if Location.of(self.path).children():
            self._index()

    def save(self, model: Model, event: str) -> Version:
        """Add a version that no adaptation led to, and make the folder if need be."""
        self.check_usable()
        if not self._index_path.exists():
            write_record(_Index(restored=0, newest=0), self._index_path)
        with self.locked():
            return self.add(model, event, draft=self.path / ".draft")

    @contextmanager
    def locked(self) -> Iterator[Self]:
        """The folder, for one writer at a time. Readers need no lock."""
        lock = FileLock(self.path / ".lock")
        self._index()
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another couq is changing {self.path}. Let it end, or stop it."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot write the model to {self.path}: {error}") from None
        try:
            yield self
        finally:
            lock.release()

    def versions(self) -> list[Version]:
        self._index()
        return [self.version(number) for number in self._numbers()]

    def version(self, number: int) -> Version:
        return read_record(Version, self.of_version(number) / "version.json")

    @property
    def current(self) -> int:
        index, numbers = self._index(), self._numbers()
        if not numbers:
            raise UserError(f"{self.path} holds no model yet. Run `couq fit` first.")
        return index.restored if numbers[-1] <= index.newest else numbers[-1]

    def restore(self, number: int | None) -> Version:
        """Make a version current: by default, the one that the current one was made from."""
        with self.locked():
            numbers = self._numbers()
            if number is None and (number := self.version(self.current).parent) is None:
                raise UserError(f"Version {self.current} of {self.path} has no previous version.")
            if number not in numbers:
                listed = ", ".join(map(str, numbers))
                raise UserError(f"{self.path} has no version {number}. Choose from {listed}.")
            version = self.version(number)
            write_record(_Index(restored=number, newest=numbers[-1]), self._index_path)
            return version

    def load(self, backend: Backend) -> Model:
        folder = self.of_version(self.current)
        examples = defaultdict(list)
        with reading(folder):
            file = folder / "learner.safetensors"
            model = Model.from_bytes(file.read_bytes(), backend, file)
            for row in pq.ParquetFile(folder / "examples.parquet").read().to_pylist():
                examples[row["label"]].append(Example(row["id"], row["jpeg"]))
        return replace(model, examples=dict(examples))

    @property
    def next_number(self) -> int:
        return max(self._numbers(), default=0) + 1

    def add(self, model: Model, event: str, draft: Path) -> Version:
        """Save a model in the folder `draft`, which then becomes the new current version."""
        version = Version(
            number=self.next_number,
            parent=self.current if self._numbers() else None,
            created=datetime.now(UTC).replace(microsecond=0),
            event=event,
            method=model.method.name,
            classes=list(model.classes),
        )
        rows = [
            {"label": name, **example._asdict()}
            for name, examples in model.examples.items()
            for example in examples
        ]
        table = pa.BufferOutputStream()
        pq.write_table(pa.Table.from_pylist(rows, _EXAMPLES), table)
        Location.of(draft / "examples.parquet").write(table.getvalue())
        Location.of(draft / "learner.safetensors").write(model.to_bytes())
        write_record(version, draft / "version.json")
        target = self.of_version(version.number)
        target.parent.mkdir(exist_ok=True)
        draft.rename(target)
        return version

    def _index(self) -> _Index:
        if not self._index_path.exists():
            raise UserError(
                f"{self.path} is not a model folder: it has no model.json. "
                "`couq fit` makes one in a new or empty folder."
            )
        return read_record(_Index, self._index_path)

    def _numbers(self) -> list[int]:
        names = (child.name for child in Location.of(self.path / "versions").children())
        return sorted(int(name) for name in names if name.isdecimal())


def restore(model: Place, version: int | None = None) -> Version:
    """Make an earlier version current: by default the previous one. No version is deleted."""
    return ModelFolder(model).restore(version)
