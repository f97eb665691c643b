"""What is known of a data set's rows without their images or embeddings."""

import itertools
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from couq_dist.data.names import class_names, label_text, looks_like_no_label
from couq_dist.data.source import Source
from couq_dist.errors import UserError, suggest
from couq_dist.io.columns import words

SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}


def split_named(value: object, place: str) -> str | None:
    """The split that a cell names. A blank names none."""
    name = label_text(value)
    if name is not None and name.lower() not in SPLITS:
        raise UserError(
            f"{place}: the split {name!r} is not train, validation or test. "
            "Correct it, or rename the `split` column if it means something else."
        )
    return name and SPLITS[name.lower()]


def are_splits(values: Iterable[str | None]) -> bool:
    """Whether a column of another name than `split` holds those, and nothing else."""
    return all(value and value.lower() in SPLITS for value in values)


def split_in(name: str) -> str | None:
    """The split that a word of a file's or folder's name names: the last, if several do."""
    found = (SPLITS.get(re.sub("(set|data|images)$", "", word)) for word in reversed(words(name)))
    return next(filter(None, found), None)


class PackedIds(Sequence[str]):
    """A table's ids in Arrow's memory, which is a fifth of a list's."""

    def __init__(self, ids: pa.ChunkedArray) -> None:
        self._ids = ids

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(chunk.to_pylist() for chunk in self._ids.chunks)

    def __getitem__(self, rows: Any) -> Any:
        return self._ids[rows].to_pylist() if isinstance(rows, slice) else self._ids[rows].as_py()

    def take(self, rows: Sequence[int]) -> "PackedIds":
        return PackedIds(self._ids.take(np.asarray(rows, dtype=np.int64)))


def repeats(ids: Sequence[str]) -> tuple[str, int] | None:
    """The commonest id and its count, if any is repeated. A set of them all may not fit."""
    hashes = np.fromiter(map(hash, ids), np.int64, len(ids))
    hashes.sort()
    alike = set(hashes[1:][hashes[1:] == hashes[:-1]].tolist())
    counts = Counter(id for id in ids if hash(id) in alike).most_common(1) if alike else []
    return counts[0] if counts and counts[0][1] > 1 else None


@dataclass(frozen=True)
class Samples:
    """Each row's id, label and split. `origin` names the data set in messages."""

    origin: str
    ids: Sequence[str]
    labels: list[str | None]
    splits: list[str | None]
    groups: list[str | None] | None = None
    """Each row's video track or scene, where the source names a column. None is a lone sample."""
    declared: tuple[str, ...] = ()
    """Names that the file itself lists as its classes."""
    why_unlabelled: str = ""
    """Where no row has a label, what the reader saw that the user may have meant as labels."""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def is_test(self) -> NDArray[np.bool_] | None:
        """The data set's own test rows: its labelled test split, or else its validation split."""
        labelled = {split for split, label in zip(self.splits, self.labels, strict=True) if label}
        for held_out in ("test", "validation"):
            if held_out in labelled and len(labelled) > 1:
                return np.array([split == held_out for split in self.splits])
        return None

    def encode(self) -> tuple[NDArray[np.int64], list[str]]:
        """Each row's class as an index into the sorted names, one map for all splits."""
        if unlabelled := self.labels.count(None):
            fix = (
                self.why_unlabelled
                or "Put the images in a folder for each class, or set `label_column`."
                if unlabelled == len(self)
                else "Label them, or leave them out with `splits` or `classes`."
            )
            raise UserError(
                f"{self.origin}: {unlabelled:,} of {len(self):,} samples have no label, "
                f"such as {self.ids[self.labels.index(None)]!r}. {fix}"
            )
        names = sorted(filter(None, set(self.labels)))
        codes: dict[str | None, int] = {name: code for code, name in enumerate(names)}
        return np.fromiter(map(codes.__getitem__, self.labels), np.int64, len(self)), names

    def take(self, rows: Sequence[int]) -> "Samples":
        if rows == range(len(self)):
            return self
        ids = self.ids
        return replace(
            self,
            ids=ids.take(rows) if isinstance(ids, PackedIds) else [ids[row] for row in rows],
            labels=[self.labels[row] for row in rows],
            splits=[self.splits[row] for row in rows],
            groups=self.groups and [self.groups[row] for row in rows],
        )

    def named(self, source: Source) -> "Samples":
        """The same rows under the rules for class names. Labels that are not wanted are dropped."""
        if not source.reads_labels:
            return replace(self, labels=[None] * len(self))
        known = {*self.declared, *source.confirmed_classes}
        if source.classes:  # What they leave out needs no ruling.
            known |= set(filter(looks_like_no_label, filter(None, set(self.labels))))
        labels = self.labels
        if source.splits:
            pairs = zip(labels, self.splits, strict=True)
            labels = [label if split in source.splits else None for label, split in pairs]
        return replace(self, labels=class_names(labels, known, self.origin))

    def chosen_by(self, source: Source) -> Sequence[int]:
        """The rows that a source's `classes`, `splits` and `max_per_class` leave, in order."""
        if found := repeats(self.ids):
            repeated, count = found
            raise UserError(
                f"{self.origin}: {count} rows have the id {repeated!r}. "
                "Give each row an id of its own, or set `id_column`."
            )
        rows: Sequence[int] = range(len(self))
        if source.splits:
            rows = self._among(rows, self.splits, source.splits, "splits")
        if source.classes:
            rows = self._among(rows, self.labels, map(label_text, source.classes), "classes")
        if source.max_per_class:
            rows = self._at_most(rows, source.max_per_class)
        if not rows:
            raise UserError(f"{self.origin} holds no samples.")
        return rows

    def _among(
        self,
        rows: Sequence[int],
        values: list[str | None],
        wanted: Iterable[str | None],
        field: str,
    ) -> list[int]:
        kept, present = set(wanted), {values[row] for row in rows}
        if absent := sorted(map(str, kept - present)):
            known = list(filter(None, present))
            hint = suggest(absent[0], known) if known else f"Remove `{field}`."
            raise UserError(f"{self.origin}: `{field}` has {absent[0]!r}, which it lacks. {hint}")
        return [row for row in rows if values[row] in kept]

    def _at_most(self, rows: Sequence[int], limit: int) -> list[int]:
        # By a hash of the id: file order is often time order, and a new file should move no other.
        groups, hashes = defaultdict(list), [zlib.crc32(id.encode()) for id in self.ids]
        for row in sorted(rows, key=hashes.__getitem__):
            groups[self.labels[row], self.splits[row]].append(row)
        return sorted(row for group in groups.values() for row in group[:limit])
