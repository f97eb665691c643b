"""The table of trials, and what the page shows inside each."""

from collections.abc import Sequence
from dataclasses import dataclass

from couq_dist.experiment.records import AXES
from couq_dist.results.leaderboard import grouped
from couq_dist.results.report.charts import Chart
from couq_dist.results.report.classes import Confusions, confusions
from couq_dist.results.report.inside import inside_trial
from couq_dist.results.report.sweep import Sweep
from couq_dist.results.schemas import Row, place_of

MOST_OPENED = 1000  # each adds up to 10 kB to the page, and 10 bytes for each cell of confusions
_MOST_CONFUSIONS = 1_000_000


@dataclass(frozen=True)
class TrialView:
    row: Row
    chart: Chart | None = None
    confusions: Confusions | None = None
    is_left_out: bool = False  # its inside, to bound the page's size


def trials_of(sweep: Sweep) -> list[TrialView]:
    """By seed, and within a seed the reference method's first."""
    iterations, classes = grouped(sweep.iterations, AXES), grouped(sweep.classes, AXES)
    rows = sorted(sweep.trials, key=lambda row: (row["seed"], row["method"] != sweep.reference))
    trials, opened, cells = [], 0, 0
    for row in rows:
        if row["status"] != "done" or opened >= MOST_OPENED or cells >= _MOST_CONFUSIONS:
            trials.append(TrialView(row, is_left_out=row["status"] == "done"))
            continue
        its_classes = classes.get(place_of(row), [])
        matrix = confusions(its_classes) if its_classes else None
        trials.append(TrialView(row, _chart(iterations.get(place_of(row), [])), matrix))
        opened, cells = opened + 1, cells + sum(map(len, matrix.counts if matrix else []))
    return trials


def _chart(iterations: Sequence[Row]) -> Chart | None:
    chart = inside_trial(iterations) if iterations else None
    return chart if chart and chart.panels else None
