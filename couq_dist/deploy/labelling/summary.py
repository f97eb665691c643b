"""What an adaptation found: its figures, and their text for the terminal."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from couq_dist.deploy.held_out import HeldOut
from couq_dist.io.text import rows_text


@dataclass(frozen=True)
class Found:
    name: str
    is_new: bool
    samples: int  # in the pool, as the new model estimates it
    answers: int


@dataclass(frozen=True)
class Adapted:
    """A finished adaptation. `classes` lists the new ones first, each part by size."""

    version: int
    classes: list[Found]
    pool_size: int
    labels_used: int
    contact_sheet: Path
    previous: int  # the version that it was made from
    budget: int
    skipped: int
    ended_early: bool  # with questions open and budget left
    still_novel: int  # the pool's samples that the new version flags
    false_alarm_rate: float
    held_out: HeldOut | None  # the old classes' accuracy before and after
    candidate: bool

    @property
    def headline(self) -> str:
        new = sum(found.is_new for found in self.classes)
        version = f"Version {self.version}{' (a candidate)' if self.candidate else ''}"
        return f"{version}: {new or 'no'} new class{'' if new == 1 else 'es'}"

    @property
    def notes(self) -> list[str]:
        details = f"Samples in the pool: {self.pool_size:,}. Labels used: {self.labels_used}."
        if self.skipped:
            details += f" Skipped: {self.skipped}."
        if self.ended_early:
            details += f" The run ended early: its budget was {self.budget}."
        novel = novelty_note(self.still_novel, self.pool_size, self.false_alarm_rate)
        return [details, f"Still novel: {novel}"]

    def __str__(self) -> str:
        rows = [
            {**asdict(found), "class": found.name, "new": "new" if found.is_new else ""}
            for found in self.classes
        ]
        table = rows_text(rows, ["class", "new", "samples", "answers"])
        sheet, old = f"Contact sheet: {self.contact_sheet}", held_out_note(self.held_out)
        return "\n".join([self.headline, *self.notes, "", table, sheet, old])


def held_out_note(held_out: HeldOut | None) -> str:
    return str(held_out or "The old classes have no held-out accuracy to compare.")


def novelty_note(flagged: int, pool_size: int, false_alarm_rate: float) -> str:
    return (
        f"{flagged:,} of the pool ({flagged / pool_size:.1%}). "
        f"With nothing new, {100 * false_alarm_rate:g}% is usual."
    )


def members(labelled: Iterable[tuple[int, str | None]]) -> dict[str, list[int]]:
    """The rows of each class."""
    rows = defaultdict(list)
    for row, name in labelled:
        if name is not None:
            rows[name].append(row)
    return dict(rows)
