"""The report as one HTML page that needs no other file and no network."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass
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
from couq_dist.results.report.curves import curves
from couq_dist.results.report.inside import inside_trial
from couq_dist.results.report.sweep import Sweep
from couq_dist.results.report.tables import (
    Comparison,
    Table,
    comparisons,
    detail_tables,
    paper_comparisons,
)
from couq_dist.results.store import Row
from couq_dist.results.text import axis_text

MAX_TRIAL_CHARTS = 1000  # each adds up to 10 kB to the page


@dataclass(frozen=True)
class Contents:
    sweep: Sweep
    comparisons: Sequence[Comparison]
    paper_comparisons: Sequence[Comparison]
    details: Sequence[Table]
    curves: Sequence[Chart]
    trials: Sequence[tuple[Row, Chart]]  # the reference method's come first
    trials_left_out: int

    @classmethod
    def of(cls, sweep: Sweep) -> "Contents":
        trials = sorted(
            grouped(sweep.iterations, AXES).values(),
            key=lambda rounds: (rounds[0]["seed"], rounds[0]["method"] != sweep.reference),
        )
        charts = [(rounds[0], inside_trial(rounds)) for rounds in trials[:MAX_TRIAL_CHARTS]]
        return cls(
            sweep,
            comparisons(sweep),
            paper_comparisons(sweep),
            detail_tables(sweep),
            curves(sweep),
            [(place, chart) for place, chart in charts if chart.panels],
            len(trials[MAX_TRIAL_CHARTS:]),
        )

    @property
    def tables(self) -> list[Table]:
        pairs = [*self.comparisons, *self.paper_comparisons]
        return [*(table for pair in pairs for table in pair.tables), *self.details]

    @property
    def figures(self) -> list[Chart]:
        return [*self.curves, *(chart for _, chart in self.trials[:1])]


def render_page(contents: Contents) -> str:
    sweep = contents.sweep
    script, style = (
        resources.files(__package__).joinpath(name).read_text("utf-8")
        for name in ("page.js", "page.css")
    )
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.globals |= {"axis_text": axis_text, "whisker_scale": _whisker_scale}
    templates.filters |= {"printable": printable, "drawable": _drawable}
    failed = [trial for trial in sweep.trials if trial["status"] == "failed"]
    return templates.get_template("page.html").render(
        contents=contents,
        sweep=sweep,
        axes={axis: distinct(sweep.trials, axis) for axis in AXES},
        statuses=Counter(trial["status"] for trial in sweep.trials),
        failures=grouped(failed, ["error"]),
        usual_budget=paper.BUDGET,
        config=yaml.safe_dump(dict(sweep.manifest.config), sort_keys=False, allow_unicode=True),
        written=datetime.now(UTC),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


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


def _whisker_scale(table: Table) -> Axis:
    """The scale that a table's whiskers share."""
    bounds = [found.bounds for entry in table.entries if (found := entry.estimate)]
    marks = [entry.published for entry in table.entries]
    if table.reference:
        return y_axis("", [*bounds, [0]], (-100, 100), 5)
    return y_axis("", [*bounds, marks], (0, 100 if table.metric.unit == "%" else inf), 5)
