"""What a reader must know before taking a table for final."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from couq_dist.results.leaderboard import listed
from couq_dist.results.schemas import Row
from couq_dist.results.store import Manifest


def notices(manifest: Manifest, trials: Sequence[Row], filters: Mapping[str, Any]) -> list[str]:
    """A sentence each for validation splits, unfinished and failed trials, and filters."""
    shown, statuses = {row["dataset"] for row in trials}, Counter(row["status"] for row in trials)
    tuning = dict.fromkeys(
        cell.dataset
        for cell in manifest.cells
        if cell.dataset in shown
        and cell.setup.get("protocol", {}).get("evaluation") == "validation"
    )
    sentences = []
    if tuning:
        where = "" if tuning.keys() == shown else f" for {_joined(tuning)}"
        sentences.append(f"Measured on validation samples{where}, not on test samples.")
    if statuses["pending"]:
        sentences.append(
            f"Unfinished: {statuses['pending']:,} of {len(trials):,} trials are pending."
        )
    if statuses["failed"]:
        sentences.append(f"{statuses['failed']:,} of {len(trials):,} trials failed.")
    if filters:
        chosen = "; ".join(f"{name} {_joined(listed(values))}" for name, values in filters.items())
        sentences.append(
            f"Filtered to {len(trials):,} of {len(manifest.cells):,} trials: {chosen}."
        )
    return sentences


def _joined(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))
