"""A model's folder: numbered versions that never change, one of which is current.

model.json                the format, and which version is current
versions/N/               version.json, learner.safetensors, examples.parquet, labels.parquet
adaptation/               the adaptation in progress, which becomes the next version

Anyone may read it at any time, also from a bucket. `transaction.py` changes it.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, model_validator

from couq_dist.compute.backend import Backend
from couq_dist.deploy.model import Example, Model
from couq_dist.errors import UserError
from couq_dist.io.formats import MODELS
from couq_dist.io.location import Location, Place

EXAMPLES_SCHEMA = pa.schema({"label": pa.string(), "id": pa.string(), "jpeg": pa.binary()})

Record = TypeVar("Record", bound=BaseModel)


class Damaged(UserError):
    """A file of the model is missing, or is not what was written."""


class Versioned(BaseModel):
    format: int = MODELS.version


class Index(Versioned):
    # Version `restored` is current until one above `newest` exists. A new version so becomes
    # current by one rename, which no crash can leave half done.
    restored: int
    newest: int


class Version(BaseModel):
    """What a model's folder records of one version."""

    number: int
    parent: int | None
    """The version that it was made from. A fit has none."""
    previous: int | None
    """The version that was current when it was made."""
    created: datetime
    event: str
    method: str
    classes: list[str]
    candidate: bool = False
    adaptation: str | None = None
    """A key of the pool and the budget that it was adapted with."""

    @model_validator(mode="before")
    @classmethod
    def _from_first_release(cls, fields: Any) -> Any:
        """It had only `parent`, for the previous version."""
        if not isinstance(fields, dict) or "previous" in fields:
            return fields
        previous, is_adapted = fields.get("parent"), str(fields.get("event")).startswith("adapted")
        return {**fields, "previous": previous, "parent": previous if is_adapted else None}


@contextmanager
def reading(file: object) -> Iterator[None]:
    """Names a file of the model that a copy or a disk has damaged."""
    try:
        yield
    except UserError:
        raise
    except (OSError, EOFError, KeyError, ValueError, BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise Damaged(f"{file} is missing, damaged, or not a couq model's: {cause}") from None


def read_record(kind: type[Record], file: Place | Location) -> Record:
    with reading(file):
        content = Location.of(file).read()
        MODELS.check(Versioned.model_validate_json(content).format, file)
        return kind.model_validate_json(content)


def write_record(record: BaseModel, file: Place | Location) -> None:
    Location.of(file).write(record.model_dump_json(indent=1).encode())


def read_table(file: Location, schema: pa.Schema) -> pa.Table:
    with reading(file):
        return pq.ParquetFile(pa.BufferReader(file.read())).read().select(schema.names)


def write_table(table: pa.Table, file: Place) -> None:
    content = pa.BufferOutputStream()
    pq.write_table(table, content, compression="zstd")
    Location.of(file).write(content.getvalue())


class ModelFolder:
    """A model's versions, in a local folder or a bucket."""

    def __init__(self, place: Place) -> None:
        self.location = Location.of(place)

    def __str__(self) -> str:
        return str(self.location)

    @property
    def path(self) -> Path:
        """The folder, to write in."""
        if not self.location.is_local:
            raise UserError(
                f"{self} is in a bucket, where a model can be read but not changed. Change a copy "
                "in a local folder, and upload that."
            )
        return Path(self.location.path)

    def of_version(self, number: int) -> Path:
        return self.path / "versions" / str(number)

    def file(self, number: int, name: str) -> Location:
        return self.location / f"versions/{number}/{name}"

    def index(self) -> Index:
        file = self.location / "model.json"
        if not file.exists():
            raise UserError(
                f"{self} is not a model folder: it has no model.json. "
                "`couq fit` makes one in a new or empty folder."
            )
        return read_record(Index, file)

    def numbers(self) -> list[int]:
        names = (child.name for child in (self.location / "versions").children())
        return sorted(int(name) for name in names if name.isdecimal())

    def find_current(self) -> int | None:
        """None if there is no version yet, or the current one has been deleted."""
        numbers = self.numbers()  # before the index, which a writer changes before it adds one
        index = self.index()
        if numbers and numbers[-1] > index.newest:
            return numbers[-1]
        return index.restored if index.restored in self.numbers() else None

    @property
    def current(self) -> int:
        if current := self.find_current():
            return current
        if not (numbers := self.numbers()):
            raise UserError(f"{self} holds no model yet. Run `couq fit` first.")
        raise UserError(
            f"Version {self.index().restored} of {self} was current, and has been deleted. "
            f"Choose another, as in `couq restore {numbers[-1]}`."
        )

    def chosen(self, number: int | None) -> int:
        """A version that exists: by default the current one."""
        if number is None:
            return self.current
        self.index()
        if number not in (numbers := self.numbers()):
            listed = ", ".join(map(str, numbers))
            raise UserError(f"{self} has no version {number}. Choose from {listed}.")
        return number

    @property
    def next_number(self) -> int:
        """Never that of a deleted version: predictions name the version that made them."""
        return max([self.index().newest, *self.numbers()]) + 1

    def version(self, number: int) -> Version | None:
        """None if its record is damaged or gone. The learner does not need it."""
        try:
            return read_record(Version, self.file(number, "version.json"))
        except Damaged:
            return None

    def lineage(self, number: int | None) -> Iterator[Version]:
        """A version, the one that it was made from, and so on, as far as they are recorded."""
        while number and (version := self.version(number)):
            yield version
            number = version.parent if (version.parent or 0) < number else None

    def load(self, backend: Backend, version: int | None = None) -> Model:
        """A version's model: by default the current one's."""
        number = self.chosen(version)
        file = self.file(number, "learner.safetensors")
        with reading(file):
            content = file.read()
        return replace(Model.from_bytes(content, backend, file), examples=self.examples(number))

    def examples(self, number: int) -> dict[str, list[Example]]:
        examples = defaultdict(list)
        for row in read_table(self.file(number, "examples.parquet"), EXAMPLES_SCHEMA).to_pylist():
            examples[row["label"]].append(Example(row["id"], row["jpeg"]))
        return dict(examples)
