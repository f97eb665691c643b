"""The report as one HTML page that needs no other file and no network."""

import base64
import hashlib
from collections import Counter
from dataclasses import fields, is_dataclass, replace
from datetime import UTC, datetime
from importlib import resources
from math import inf
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from couq_dist.experiment.records import AXES
from couq_dist.io.text import printable
from couq_dist.results.leaderboard import distinct, grouped
from couq_dist.results.report import paper
from couq_dist.results.report.charts import Axis, Chart, y_axis
from couq_dist.results.report.classes import class_tables
from couq_dist.results.report.curves import curves
from couq_dist.results.report.sweep import PANEL, Sweep
from couq_dist.results.report.tables import (
    ScoreTable,
    comparisons,
    detail_tables,
    paper_comparisons,
)
from couq_dist.results.report.trials import trials_of
from couq_dist.results.schemas import Row
from couq_dist.results.text import axis_text

_SCRIPTS = ("elements.js", "charts.js", "tables.js", "page.js")


class Contents:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.comparisons = comparisons(sweep)
        self.paper_comparisons = paper_comparisons(sweep)
        self.details = detail_tables(sweep)
        self.curves = curves(sweep)
        self.classes = class_tables(sweep)
        self.trials = trials_of(sweep)

    @property
    def tables(self) -> list[ScoreTable]:
        pairs = [*self.comparisons, *self.paper_comparisons]
        return [*(table for pair in pairs for table in pair.tables), *self.details]

    @property
    def figures(self) -> list[Chart]:
        first = [trial.chart for trial in self.trials if trial.chart][:1]
        return [*self.curves, *(replace(chart, notices=self.sweep.notices) for chart in first)]


def render_page(contents: Contents) -> str:
    sweep = contents.sweep
    web = resources.files(__package__) / "web"
    script = "".join((web / name).read_text("utf-8") for name in _SCRIPTS)
    style = (web / "page.css").read_text("utf-8")
    templates = Environment(
        loader=PackageLoader(__package__, "web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.globals |= {"axis_text": axis_text, "whisker_scale": _whisker_scale}
    templates.filters |= {"printable": printable, "drawable": _drawable, "menu_value": _menu_value}
    failed = [trial for trial in sweep.trials if trial["status"] == "failed"]
    return templates.get_template("page.html").render(
        contents=contents,
        sweep=sweep,
        axes={axis: distinct(sweep.trials, axis) for axis in AXES},
        statuses=Counter(trial["status"] for trial in sweep.trials),
        failures=grouped(failed, ["error"]),
        first_trial=min(contents.trials, key=lambda trial: trial.row["status"] != "done").row,
        menus=_trial_menus(sweep),
        trial_table=_trial_table(contents),
        usual_budget=paper.BUDGET,
        configs={
            name: yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True)
            for name, config in sweep.manifest.configs.items()
        },
        written=datetime.now(UTC),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _trial_menus(sweep: Sweep) -> dict[str, list[Any]]:
    """The axes that tell trials apart within a setting, and their values."""
    axes = ["dataset", "method", "seed"]
    if len(grouped(sweep.trials, PANEL)) > len(distinct(sweep.trials, "dataset")):
        axes.insert(1, "backbone")
    return {axis: distinct(sweep.trials, axis) for axis in axes}


def _trial_table(contents: Contents) -> dict[str, Any]:
    """Each trial's place, as the menus' values name it, and its figures."""
    trials = [trial.row for trial in contents.trials]
    metrics = [
        metric
        for metric in (contents.sweep.scores | contents.sweep.details).values()
        if any(row[metric.column] is not None for row in trials)
    ]

    def figures(row: Row) -> list[float | None]:
        return [None if row[m.column] is None else m.scale * row[m.column] for m in metrics]

    return {
        "headings": [metric.label for metric in metrics],
        "trials": [
            {
                "at": {axis: _menu_value(trial.row[axis]) for axis in AXES},
                "status": "left out" if trial.is_left_out else trial.row["status"],
                "figures": _drawable(figures(trial.row)),
            }
            for trial in contents.trials
        ],
    }


def _menu_value(value: object) -> str:
    return "" if value is None else printable(str(value))


def _drawable(value: Any) -> Any:
    """A chart as JSON, with no more digits than a screen can show."""
    if isinstance(value, float):
        return float(f"{value:.6g}")
    if isinstance(value, list | tuple):
        return [_drawable(item) for item in value]
    if isinstance(value, dict):  # as pairs, since JavaScript reorders keys that look like numbers
        return _drawable(list(value.items()))
    if is_dataclass(value):
        return {field.name: _drawable(getattr(value, field.name)) for field in fields(value)}
    return value


def _whisker_scale(table: ScoreTable) -> Axis:
    """The scale that a table's whiskers share."""
    bounds = [found.bounds for entry in table.entries if (found := entry.estimate)]
    marks = [entry.published for entry in table.entries]
    if table.reference:
        return y_axis("", [*bounds, [0]], (-100, 100), 5)
    return y_axis("", [*bounds, marks], (0, 100 if table.metric.unit == "%" else inf), 5)
