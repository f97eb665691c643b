"""Inside one trial: how scores separate and pseudo-labels hold up, iteration by iteration."""

from collections.abc import Sequence
from itertools import chain
from math import inf
from statistics import fmean

from couq_dist.experiment.records import AXES
from couq_dist.results.leaderboard import grouped
from couq_dist.results.report.charts import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    Chart,
    Panel,
    Series,
    Style,
    Values,
    x_axis,
    y_axis,
)
from couq_dist.results.schemas import Row
from couq_dist.results.text import axis_text

_STYLES = {
    "old classes": Style(BLUE),
    "new classes": Style(ORANGE, (1, 1.6), "v"),
    "threshold": Style(GREY, (4, 2), None),
    "pool AUROC": Style("#9257d6", (), "s"),
    "pseudo-label precision": Style(GREEN, (4, 2), "P"),
    "pseudo-labels": Style(GREEN, (4, 2), "^"),
    "labels asked for": Style("#d93654", (), "D"),
}
_NOTES = (
    "Judged on the pool's hidden labels, at each iteration of each task. Scores are rescaled to "
    "span 0 to 1 at each iteration: a line is the median, the darker band holds half of the "
    "samples, and the lighter one 90%. Counts and precision are the task's so far."
)


def inside_trial(iterations: Sequence[Row]) -> Chart:
    tasks = grouped(iterations, ["task"])
    steps: list[Row | None] = []  # None parts one task from the next
    ticks = []
    for (task,), rounds in tasks.items():
        ticks.append((fmean(range(len(steps), len(steps) + len(rounds))), f"task {task}"))
        steps += [*map(_rescaled, rounds), None]
    steps.pop()

    def column(name: str, scale: int = 1) -> Values:
        return [None if not at or at[name] is None else scale * at[name] for at in steps]

    def spread(name: str, column: str) -> Series:
        q = [[at[column][i] if at and at[column] else None for at in steps] for i in range(5)]
        return Series(name, q[2], [(q[0], q[4]), (q[1], q[3])])

    scores = [spread("old classes", "old_scores"), spread("new classes", "new_scores")]
    scores.append(Series("threshold", column("threshold")))
    quality = [
        Series("pool AUROC", column("pool_auroc", 100)),
        Series("pseudo-label precision", column("pseudo_precision", 100)),
    ]
    counts = [
        Series("pseudo-labels", column("pseudo_labels")),
        Series("labels asked for", column("labels_used")),
    ]

    positions = list(range(len(steps)))
    names = [f"task {at['task']}, iteration {at['iteration']}" if at else "" for at in steps]
    x = x_axis("", positions, ticks)
    panels = []
    for title, label, within, candidates in (
        ("Novelty scores in the pool, iteration by iteration", "Score, rescaled", (0, 1), scores),
        ("Separation and precision", "%", (0, 100), quality),
        ("Labels", "Samples", (0, inf), [line for line in counts if any(line.values)]),
    ):
        if series := [line for line in candidates if set(line.values) != {None}]:
            edges = [edge for line in series for band in line.bands for edge in band]
            y = y_axis(label, [*edges, *(line.values for line in series)], within, 5)
            panels.append(Panel(title, x, y, positions, names, series))

    first = iterations[0]
    place = (f"{axis} {axis_text(axis, first[axis])}" for axis in AXES if first[axis] is not None)
    styles = {line.name: _STYLES[line.name] for panel in panels for line in panel.series}
    return Chart("trial", ", ".join(place), _NOTES, styles, panels, is_stacked=True)


def _rescaled(iteration: Row) -> Row:
    """A score's unit changes within a task: COUQ's is a distance at first, and then a ratio."""
    spreads = {name: iteration[name] for name in ("old_scores", "new_scores") if iteration[name]}
    threshold = iteration["threshold"]
    values = [*chain(*spreads.values()), *([] if threshold is None else [threshold])]
    low = min(values, default=0)
    span = max(values, default=0) - low or 1
    return {
        **iteration,
        **{name: [(score - low) / span for score in scores] for name, scores in spreads.items()},
        "threshold": None if threshold is None else (threshold - low) / span,
    }
