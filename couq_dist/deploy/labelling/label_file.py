"""Answers from CSV files with the columns `id` and `label`, and open questions in that form."""

import logging
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from couq_dist.data.matching import Matcher
from couq_dist.data.names import (
    DONT_KNOW,
    looks_like_no_label,
    near_duplicates,
    same_spelling,
)
from couq_dist.data.source import Source
from couq_dist.data.sources.manifests import label_reader, open_sheet
from couq_dist.deploy.labelling.interview import Interview
from couq_dist.errors import UserError
from couq_dist.io import columns, files
from couq_dist.io.csv import csv_text
from couq_dist.io.location import Location
from couq_dist.io.text import printable

log = logging.getLogger(__name__)

COLUMNS = ("id", "label")


class Answer(NamedTuple):
    label: str
    place: str


def write_labels(path: Path, labels: Iterable[tuple[str, str]]) -> None:
    rows = [{"id": id, "label": label} for id, label in labels]
    Location.of(path).write(csv_text(rows, list(COLUMNS)).encode())


class LabelFiles:
    """Only the rows that the learner asks for are looked at: the rest teach it nothing."""

    def __init__(
        self,
        paths: Iterable[Path],
        ids: Sequence[str],
        new_classes: Collection[str] = (),
        label_column: str | None = None,
    ) -> None:
        self._new_classes = new_classes
        self._label_column = label_column
        self._respelt: set[str] = set()
        self._entries: dict[int, list[Answer]] = defaultdict(list)
        row_of = {id: row for row, id in enumerate(ids)}
        matcher = Matcher(lambda: ids)
        for path in paths:
            self._read(path, matcher, row_of, ids[0])

    @property
    def rows(self) -> list[int]:
        """The pool's rows to which the files give a label."""
        return sorted(self._entries)

    def _read(self, path: Path, matcher: Matcher, row_of: dict[str, int], example: str) -> None:
        given = self._label_column
        source = Source(path=str(path), label_column=given)
        sheet = open_sheet(files.read(Location.of(path)), str(path), source, matcher)
        if sheet.header == list(COLUMNS):  # as our own queries are, whatever the user's file has
            given = None
        lines = list(sheet.rows())
        column = matcher.column(sheet, lines, ("id", *columns.LIKELY_ID))
        label_of = label_reader(sheet, lines, given, {column})
        if column is None or label_of is None:
            lacking = (
                "ids. Call one `id`" if column is None else "labels. Name one with --label-column"
            )
            raise UserError(f"{path} has no column of {lacking}: {', '.join(sheet.header[:20])}.")
        strangers = []
        for line, id in zip(lines, matcher.resolve(sheet, lines, column), strict=True):
            if id is None:
                strangers.append(f"{sheet.unit} {line.line} has {line.cells[column]!r}")
            elif label := label_of(line):
                self._entries[row_of[id]].append(Answer(label, sheet.where(line.line)))
        if lines and len(strangers) == len(lines):
            raise UserError(
                f"No id in {path} is in the pool: {strangers[0]}, and the pool's ids look like "
                f"{example!r}."
            )
        if strangers:
            log.warning("%s: %d ids are not in the pool (%s).", path, len(strangers), strangers[0])

    def answer(self, interview: Interview) -> None:
        """Answer round after round, up to one that the files leave open."""
        while True:
            given = interview.transcript.answers
            # A name that the files have since corrected is no class, or it would catch its own fix.
            standing = [
                name
                for row, name in given.items()
                if name and (row not in self._entries or self._entry(row).label == name)
            ]
            known = list(dict.fromkeys([*interview.model.classes, *standing]))
            answers = {}
            for row in [*given, *interview.questions]:
                if row not in self._entries:
                    continue
                name = self._name(self._entry(row), known)
                if row not in given or given[row] != name:
                    answers[row] = name
                if name is not None and name not in known:
                    known.append(name)
            if not answers:
                return
            interview.answer(answers)

    def _entry(self, row: int) -> Answer:
        first, *others = self._entries[row]
        for other in others:
            if other.label != first.label:
                raise UserError(
                    f"One id has two labels: {first.label!r} in {first.place}, and "
                    f"{other.label!r} in {other.place}. Remove one."
                )
        return first

    def _name(self, entry: Answer, known: list[str]) -> str | None:
        label = entry.label
        if label == DONT_KNOW:
            return None
        if label in known or label in self._new_classes:
            return label
        similar = near_duplicates(label, known)
        if len(same := [name for name in similar if same_spelling(label, name)]) == 1:
            if label not in self._respelt:
                log.warning("Reading %r as %r; --new-class would keep them apart.", label, same[0])
            self._respelt.add(label)
            return same[0]
        if similar:
            doubt = f"is close to the class {similar[0]!r}. Correct it"
        elif looks_like_no_label(label):
            doubt = f"does not look like a class. Correct it, write {DONT_KNOW} to skip the sample"
        else:
            return label
        raise UserError(
            f"{entry.place}: the label {label!r} {doubt}, or confirm that it is a new class with "
            f"--new-class {shlex.quote(printable(label))}"
        )
