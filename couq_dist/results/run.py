"""A sweep's results from Python."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from couq_dist.io.location import Location, Place
from couq_dist.results.leaderboard import SETTING, leaderboard, select
from couq_dist.results.store import SCHEMAS, Level, Manifest, ResultStore, Row, place_of, trial_row
from couq_dist.results.text import leaderboard_text

if TYPE_CHECKING:
    import pandas as pd


class Results:
    """The results in a run's folder or URI, read afresh at each call.

    Filters name a column of the grid, or `status`, and one value or several:

        Results("runs/eurosat", method=["couq", "random"], budget=0.0125).leaderboard()
    """

    def __init__(self, run: Place | Location, **filters: Any) -> None:
        self.store = ResultStore(run)
        self.filters = filters

    def where(self, **filters: Any) -> "Results":
        return Results(self.store.location, **(self.filters | filters))

    def rows(self, level: Level = "trials") -> list[Row]:
        """Plain dictionaries, as `couq results --format json` prints them."""
        return self.snapshot([level])[1][level]

    def snapshot(self, levels: Sequence[Level]) -> tuple[Manifest, dict[Level, list[Row]]]:
        """The grid, its trials and these levels, as of one moment."""
        manifest = self.store.manifest()
        on_axes = {column: at for column, at in self.filters.items() if column != "status"}
        places = set(map(place_of, select(list(map(trial_row, manifest.cells)), on_axes)))
        cells = [cell for cell in manifest.cells if place_of(vars(cell)) in places]
        found = self.store.read(cells, list(dict.fromkeys(["trials", *levels])))
        by_status = {column: at for column, at in self.filters.items() if column == "status"}
        chosen = set(map(place_of, select(found["trials"], by_status)))
        return manifest, {
            level: [row for row in rows if place_of(row) in chosen] for level, rows in found.items()
        }

    def trials(self) -> "pd.DataFrame":
        return self._frame("trials")

    def tasks(self) -> "pd.DataFrame":
        return self._frame("tasks")

    def iterations(self) -> "pd.DataFrame":
        return self._frame("iterations")

    def leaderboard(self, by: str | Sequence[str] = SETTING) -> "pd.DataFrame":
        """Each metric's mean and standard deviation: over seeds, or over all that `by` omits."""
        import pandas as pd

        return pd.DataFrame(leaderboard(self.rows(), [by] if isinstance(by, str) else by))

    def __repr__(self) -> str:
        return leaderboard_text(self.rows())

    def _frame(self, level: Level) -> "pd.DataFrame":
        return pa.Table.from_pylist(self.rows(level), SCHEMAS[level]).to_pandas()
