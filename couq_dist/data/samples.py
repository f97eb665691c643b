"""What is known of a data set's rows without their images or embeddings."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from couq_dist.data.names import class_names, looks_like_no_label
from couq_dist.data.names import label_text as label_text
from couq_dist.data.source import Source
from couq_dist.errors import UserError, suggest

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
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


@dataclass(frozen=True)
class Samples:
    """Each row's id, label and split. `origin` names the data set in messages."""

    origin: str
    ids: list[str]
    labels: list[str | None]
    splits: list[str | None]
    groups: list[str | None] | None = None
    """Each row's video track or scene, where the source names a column. None is a lone sample."""
    declared: tuple[str, ...] = ()
    """Names that the file itself lists as its classes."""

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
                "Put the images in a folder for each class, or set `label_column`."
                if unlabelled == len(self)
                else "Label them, or leave them out with `splits` or `classes`."
            )
            raise UserError(
                f"{self.origin}: {unlabelled:,} of {len(self):,} samples have no label, "
                f"such as {self.ids[self.labels.index(None)]!r}. {fix}"
            )
        names = sorted(filter(None, set(self.labels)))
        codes: dict[str | None, int] = {name: code for code, name in enumerate(names)}
        return np.array([codes[label] for label in self.labels], dtype=np.int64), names

    def take(self, rows: Sequence[int]) -> "Samples":
        return Samples(
            self.origin,
            [self.ids[row] for row in rows],
            [self.labels[row] for row in rows],
            [self.splits[row] for row in rows],
            self.groups and [self.groups[row] for row in rows],
            self.declared,
        )

    def named(self, source: Source) -> "Samples":
        """The same rows under the rules for class names. Labels that are not wanted are dropped."""
        if not source.reads_labels:
            return replace(self, labels=[None] * len(self))
        chosen = filter(None, map(label_text, (*source.literal_labels, *(source.classes or ()))))
        known = {*self.declared, *chosen}
        if source.classes:  # What they leave out needs no ruling.
            known |= set(filter(looks_like_no_label, filter(None, set(self.labels))))
        return replace(self, labels=class_names(self.labels, known, self.origin))

    def chosen_by(self, source: Source) -> list[int]:
        """The rows that a source's `classes`, `splits` and `max_per_class` leave, in order."""
        if len(set(self.ids)) < len(self):
            repeated, count = Counter(self.ids).most_common(1)[0]
            raise UserError(
                f"{self.origin}: {count} rows have the id {repeated!r}. "
                "Give each row an id of its own, or set `id_column`."
            )
        rows = list(range(len(self)))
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
        self, rows: list[int], values: list[str | None], wanted: Iterable[str | None], field: str
    ) -> list[int]:
        kept, present = set(wanted), {values[row] for row in rows}
        if absent := sorted(map(str, kept - present)):
            known = list(filter(None, present))
            hint = suggest(absent[0], known) if known else f"Remove `{field}`."
            raise UserError(f"{self.origin}: `{field}` has {absent[0]!r}, which it lacks. {hint}")
        return [row for row in rows if values[row] in kept]

    def _at_most(self, rows: list[int], limit: int) -> list[int]:
        # By a hash of the id: file order is often time order, and a new file should move no other.
        groups = defaultdict(list)
        for row in sorted(rows, key=lambda row: zlib.crc32(self.ids[row].encode())):
            groups[self.labels[row], self.splits[row]].append(row)
        return sorted(row for group in groups.values() for row in group[:limit])
