"""Each method's scores over tasks, over budgets and over increments."""

from collections.abc import Sequence

from couq_dist.io.text import printable
from couq_dist.results.leaderboard import grouped
from couq_dist.results.report.charts import (
    MOST_BANDS,
    Chart,
    Panel,
    Series,
    budget_positions,
    styles_of,
    x_axis,
    y_axis,
)
from couq_dist.results.report.intervals import estimate
from couq_dist.results.report.sweep import (
    PANEL,
    GridSlice,
    Metric,
    Sweep,
    by_seed,
    panel_text,
)
from couq_dist.results.schemas import Row
from couq_dist.results.text import axis_text

_X_LABELS = {
    "task": "Task",
    "budget": "Budget",
    "increment": "New classes a task",
}


def curves(sweep: Sweep) -> list[Chart]:
    wanted = [("task", setting, sweep.tasks) for setting in sweep.settings]
    if len(sweep.budgets) > 1:
        fixed = dict.fromkeys(GridSlice(increment=setting.increment) for setting in sweep.settings)
        wanted += [("budget", setting, sweep.trials) for setting in fixed]
    if sweep.increments:
        fixed = dict.fromkeys(GridSlice(budget=setting.budget) for setting in sweep.settings)
        wanted += [("increment", setting, sweep.trials) for setting in fixed]
    charts = [
        _chart(sweep, metric, over, setting, setting.select(rows))
        for over, setting, rows in wanted
        for metric in sweep.scores.values()
    ]
    return [chart for chart in charts if chart.panels]


def _chart(
    sweep: Sweep, metric: Metric, over: str, setting: GridSlice, rows: Sequence[Row]
) -> Chart:
    rows = [row for row in rows if row[metric.column] is not None]
    panels = [
        _panel(panel_text(*place), group, metric, over, sweep.budgets)
        for place, group in grouped(rows, PANEL).items()
    ]
    # A method keeps its look from chart to chart, and the reference has the first.
    styles = styles_of(map(printable, dict.fromkeys([sweep.reference, *sweep.methods])))
    drawn = {series.name for panel in panels for series in panel.series}
    notes = "Mean over the finished seeds; a band is the 95% confidence interval."
    if any(series.is_level for panel in panels for series in panel.series):
        notes += " A level line is a method that ignores the budget, and ran once."
    notices = list(sweep.notices)
    if absent := sweep.without_results(setting):
        notices.append(f"No finished trial: {', '.join(map(printable, absent))}.")
    return Chart(
        f"{metric.column}-over-{over}s",
        f"{metric.title} over {over}s",
        notes,
        {name: style for name, style in styles.items() if name in drawn},
        panels,
        setting,
        notices=notices,
    )


def _panel(
    title: str, rows: Sequence[Row], metric: Metric, over: str, budgets: Sequence[float]
) -> Panel:
    steps = budgets if over == "budget" else sorted({row[over] for row in rows})
    positions = budget_positions(steps) if over == "budget" else steps
    names = [axis_text(over, step) for step in steps]
    series = [
        _series(method, group, metric, over, steps)
        for (method,), group in grouped(rows, ["method"]).items()
    ]
    drawn = [line.values for line in series]
    if len(series) <= MOST_BANDS:
        drawn += [edge for line in series for edge in line.bands[0]]
    x = x_axis(_X_LABELS[over], positions, list(zip(positions, names, strict=True)))
    y = y_axis(metric.label, drawn, (0, 100))
    return Panel(title, x, y, positions, [f"{over} {name}" for name in names], series)


def _series(
    method: str, rows: Sequence[Row], metric: Metric, over: str, steps: Sequence[float]
) -> Series:
    at = grouped(rows, [over])
    level = at.get((None,))
    found = [estimate(by_seed(level or at.get((step,), []), metric)) for step in steps]
    low = [max(e.bounds[0], 0) if e else None for e in found]
    high = [min(e.bounds[1], 100) if e else None for e in found]
    means = [e.mean if e else None for e in found]
    return Series(printable(method), means, [(low, high)], is_level=level is not None)
