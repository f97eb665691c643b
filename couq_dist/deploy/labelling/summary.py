"""What an adaptation found: a table for the terminal, and a page with a contact sheet."""

import base64
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader

from couq_dist.deploy.model import FALSE_ALARM_RATE
from couq_dist.deploy.pool import Pool
from couq_dist.io.text import rows_text

SHEET_COLUMNS = 10
_SHEET_PIXELS = 160
_KNOWN_PICTURED = 30  # the largest; a thousand classes would make a page of 100 MB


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
    previous: int = 0  # the version that it was made from
    budget: int = 0
    skipped: int = 0
    ended_early: bool = False  # with questions open and budget left
    still_novel: int = 0  # the pool's samples that the new version flags
    false_alarm_rate: float = FALSE_ALARM_RATE
    candidate: bool = False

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
        return [details, novelty_note(self.still_novel, self.pool_size, self.false_alarm_rate)]

    def __str__(self) -> str:
        rows = [
            {**asdict(found), "class": found.name, "new": "new" if found.is_new else ""}
            for found in self.classes
        ]
        table = rows_text(rows, ["class", "new", "samples", "answers"])
        return "\n".join(
            [self.headline, *self.notes, "", table, f"Contact sheet: {self.contact_sheet}"]
        )


def novelty_note(flagged: int, pool_size: int, false_alarm_rate: float) -> str:
    return (
        f"Still novel: {flagged:,} ({flagged / pool_size:.1%}). "
        f"Up to {100 * false_alarm_rate:g}% is usual where nothing is new."
    )


def members(labelled: Iterable[tuple[int, str | None]]) -> dict[str, list[int]]:
    """The rows of each class."""
    rows = defaultdict(list)
    for row, name in labelled:
        if name is not None:
            rows[name].append(row)
    return dict(rows)


def count_classes(
    rows: dict[str, list[int]], answers: list[str | None], old: tuple[str, ...]
) -> list[Found]:
    answered = Counter(answers)
    found = [Found(name, name not in old, len(rows[name]), answered[name]) for name in rows]
    return sorted(found, key=lambda found: (not found.is_new, -found.samples, found.name))


def summary_page(summary: Adapted, rows: dict[str, list[int]], pool: Pool) -> str:
    """One self-contained page."""

    def tile(row: int) -> tuple[str, str | None]:
        jpeg = pool.jpeg(row, _SHEET_PIXELS)
        return pool.ids[row], base64.b64encode(jpeg).decode() if jpeg else None

    pictured = sum(found.is_new for found in summary.classes) + _KNOWN_PICTURED
    sheet = []
    for place, found in enumerate(summary.classes):
        shown = pool.spread(rows[found.name], SHEET_COLUMNS, 0.95) if place < pictured else []
        sheet.append((found, [tile(row) for row in shown]))
    templates = Environment(
        loader=PackageLoader("couq_dist.deploy.labelling", "web"), autoescape=True
    )
    page = templates.get_template("summary.html")
    return page.render(summary=summary, sheet=sheet, columns=SHEET_COLUMNS)
