"""Every label that a model was given, which outlives the few samples that it keeps."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from couq_dist.data.names import DONT_KNOW
from couq_dist.deploy.pool import Pool
from couq_dist.deploy.versions import ModelFolder, read_table, reading
from couq_dist.io.csv import unguarded

FILE = "labels.parquet"
SCHEMA = pa.schema(
    {
        "path": pa.string(),  # of the image, if it is a file of its own
        "label": pa.string(),
        "id": pa.string(),  # a row without one stands for all of a class's labels that had none
        "source": pa.string(),
        "version": pa.int64(),  # that learnt it
        "group": pa.string(),
        "key": pa.uint64(),  # of its embedding
    }
)


@dataclass(frozen=True)
class Ledger:
    """One row for each label, oldest first."""

    table: pa.Table

    @classmethod
    def of_rows(cls, rows: Iterable[Mapping[str, Any]] = ()) -> Self:
        return cls(pa.Table.from_pylist(list(rows), SCHEMA))

    @classmethod
    def of_pool(cls, pool: Pool, names: Sequence[str], version: int) -> Self:
        count = len(pool.ids)
        columns = {
            "path": list(map(pool.path, pool.ids)) if pool.path else [None] * count,
            "label": names,
            "id": pool.ids,
            "source": [pool.name] * count,
            "version": [version] * count,
            "group": pool.groups or [None] * count,
            "key": pool.keys,
        }
        return cls(pa.table(columns, SCHEMA))

    @classmethod
    def without_ids(cls, names: Iterable[str]) -> Self:
        return cls.of_rows({"label": name} for name in dict.fromkeys(names))

    @classmethod
    def read(cls, folder: ModelFolder, number: int) -> "Ledger":
        file = folder.file(number, FILE)
        return cls(read_table(file, SCHEMA)) if file.exists() else _rebuilt(folder, number)

    def __add__(self, later: "Ledger") -> "Ledger":
        return Ledger(pa.concat_tables([self.table, later.table]))

    def column(self, name: str) -> list[Any]:
        return self.table[name].to_pylist()

    @property
    def keys(self) -> NDArray[np.uint64]:
        return self.table["key"].drop_null().to_numpy()

    def named(self) -> list[str]:
        """The label of each row that has an id."""
        return self.table["label"].filter(self.table["id"].is_valid()).to_pylist()

    def without(self, keys: NDArray[np.uint64]) -> "Ledger":
        return Ledger(self.table.filter(pc.invert(pc.is_in(self.table["key"], pa.array(keys)))))

    def relabelled(self, changes: Mapping[str, str | None]) -> "Ledger":
        """With classes renamed, and without those that are mapped to None."""
        labels = pa.array([changes.get(name, name) for name in self.column("label")], pa.string())
        table = self.table.set_column(SCHEMA.get_field_index("label"), "label", labels)
        return Ledger(table.filter(labels.is_valid()))


def _rebuilt(folder: ModelFolder, number: int) -> Ledger:
    """The first release kept each adaptation's answers, and of a fit only its examples."""
    version, answers = folder.version(number), folder.file(number, "answers.csv")
    examples = folder.examples(number)
    if version and version.parent and version.parent in folder.numbers():
        earlier = Ledger.read(folder, version.parent)
    else:
        earlier = Ledger.without_ids(version.classes if version else examples)
    if answers.exists():
        with reading(answers):
            lines = csv.DictReader(io.StringIO(answers.read().decode("utf-8-sig"), newline=""))
            given = [(unguarded(line["id"]), unguarded(line["label"] or "")) for line in lines]
    else:
        given = [(example.id, name) for name, own in examples.items() for example in own]
    rows = [{"id": id, "label": name, "version": number} for id, name in given]
    return earlier + Ledger.of_rows(row for row in rows if row["label"] not in ("", DONT_KNOW))
