"""What a scan found, for a program and for a terminal."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from couq_dist.compute.backend import Flags, Floats
from couq_dist.io.text import printable, table_text

Verdict = Literal["nothing_new", "new_class", "shift"]

_GROUPS_LISTED, _IDS_LISTED = 20, 2
_MEANINGS: dict[Verdict, str] = {
    "nothing_new": "The batch looks like a mix of the known classes.",
    "new_class": "Some samples belong together, and to no known class.",
    "shift": "The known classes have moved together, as under a new camera. "
    "A batch of only new classes can look the same: a few labels tell.",
}


@dataclass(frozen=True)
class Group:
    """Suspicious samples that resemble each other.

    Attributes
    ----------
    ids : from the most typical on. For an array, these are row numbers.
    resembles : the known class that the model gives to most of them.
    """

    ids: list[Any]
    resembles: str


@dataclass(frozen=True, eq=False)
class Scan:
    """The judgement of one batch.

    Attributes
    ----------
    verdict : "nothing_new", "new_class" or "shift".
    p_value : the chance of as much evidence in a batch with nothing new; 0.001 at the least.
    groups : the suspicious samples, largest group first. Empty if nothing is new.
    suggested_budget : the labels to give `adapt`. 0 if nothing is new.
    ids : each sample's id, or row number.
    novelty : each sample's score beside the rest of the batch, with the threshold at 0.
    is_novel : whether `novelty` is above 0, as it is for `false_alarm_rate` of the known samples.
    unreadable : the ids of images that could not be read, and had no part in the scan.
    """

    verdict: Verdict
    p_value: float
    groups: list[Group]
    suggested_budget: int
    false_alarm_rate: float
    ids: list[Any] = field(repr=False)
    novelty: Floats = field(repr=False)
    unreadable: list[str] = field(default_factory=list)

    @property
    def is_novel(self) -> Flags:
        return self.novelty > 0

    @property
    def headline(self) -> str:
        return f"{self.verdict.replace('_', ' ').capitalize()} (p = {self.p_value:.3f})"

    @property
    def notes(self) -> list[str]:
        novel, count = int(self.is_novel.sum()), len(self.ids)
        notes = [
            _MEANINGS[self.verdict],
            f"{novel:,} of {count:,} samples ({novel / count:.1%}) look novel, "
            f"as {100 * self.false_alarm_rate:g}% of known ones do.",
        ]
        if self.unreadable:
            notes.append(f"Unreadable images, left out: {len(self.unreadable):,}.")
        if self.suggested_budget:
            notes.append(f"To learn it, run `couq adapt` with `--budget {self.suggested_budget}`.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        """What `couq scan --format json` prints."""
        return {
            "verdict": self.verdict,
            "p_value": self.p_value,
            "suggested_budget": self.suggested_budget,
            "samples": len(self.ids),
            "false_alarm_rate": self.false_alarm_rate,
            "groups": [{"size": len(group.ids), **vars(group)} for group in self.groups],
            "novel_ids": [self.ids[row] for row in np.flatnonzero(self.is_novel)],
            "unreadable": self.unreadable,
        }

    def __str__(self) -> str:
        lines = [self.headline, *self.notes]
        cells = [
            [
                str(number),
                f"{len(group.ids):,}",
                printable(group.resembles),
                printable(", ".join(map(str, group.ids[:_IDS_LISTED]))),
            ]
            for number, group in enumerate(self.groups[:_GROUPS_LISTED], 1)
        ]
        if cells:
            lines += ["", table_text(["group", "samples", "resembles", "most typical"], [], cells)]
        if more := self.groups[_GROUPS_LISTED:]:
            lines.append(f"Smaller groups, which --format json lists: {len(more)}.")
        return "\n".join(lines)
