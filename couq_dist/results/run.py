"""A sweep's results from Python."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from couq_dist.io.location import Location, Place
from couq_dist.results.leaderboard import SETTING, leaderboard, select
from couq_dist.results.merging import merged
from couq_dist.results.notices import notices
from couq_dist.results.schemas import Level, Row, place_of
from couq_dist.results.store import Manifest, ResultStore, read
from couq_dist.results.text import leaderboard_text

if TYPE_CHECKING:
    import pandas as pd


class Results:
    """The results of one run or several, read afresh at each call.

    Parameters
    ----------
    run, more_runs
        The `output` folders or URIs of sweeps. Their trials pair where their streams agree.
    filters
        A column of the grid, or `status`, with one value or several.

    Example
    -------
    >>> Results("runs/baselines", "runs/mine", method=["couq", "mine"]).leaderboard()
    """

    def __init__(self, run: Place | Location, *more_runs: Place | Location, **filters: Any) -> None:
        self._stores = [ResultStore(place) for place in (run, *more_runs)]
        self.store = self._stores[0]
        self.locations = [store.location for store in self._stores]
        self.filters = filters

    def where(self, **filters: Any) -> "Results":
        return Results(*self.locations, **(self.filters | filters))

    def rows(self, level: Level = "trials") -> list[Row]:
        """Plain dictionaries, as `couq results --format json` prints them."""
        return self.snapshot([level])[1][level]

    def snapshot(self, levels: Sequence[Level]) -> tuple[Manifest, dict[Level, list[Row]]]:
        """The grid, its trials and these levels, as of one moment."""
        manifest = merged([s.manifest() for s in self._stores], list(map(str, self.locations)))
        on_axes = {column: at for column, at in self.filters.items() if column != "status"}
        grid = [manifest.columns.rows(cell, "trials", None)[0] for cell in manifest.cells]
        places = set(map(place_of, select(grid, on_axes)))
        cells = [cell for cell in manifest.cells if place_of(vars(cell)) in places]
        found = read(self._stores, manifest, cells, list(dict.fromkeys(["trials", *levels])))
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

    def classes(self) -> "pd.DataFrame":
        """Each trial's classes in their order of arrival, with their accuracy and confusions."""
        return self._frame("classes")

    def leaderboard(self, by: str | Sequence[str] = SETTING) -> "pd.DataFrame":
        """Each measure's mean and standard deviation: over seeds, or over all that `by` omits."""
        import pandas as pd

        return pd.DataFrame(leaderboard(self.rows(), [by] if isinstance(by, str) else by))

    def text(self, by: Sequence[str] = SETTING) -> str:
        """The leaderboard as `couq results` prints it."""
        manifest, rows = self.snapshot([])
        return leaderboard_text(rows["trials"], by, notices(manifest, rows["trials"], self.filters))

    __repr__ = text

    def _frame(self, level: Level) -> "pd.DataFrame":
        manifest, rows = self.snapshot([level])
        return pa.Table.from_pylist(rows[level], manifest.columns.schema(level)).to_pandas()
