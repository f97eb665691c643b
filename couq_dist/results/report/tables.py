"""Tables in the paper's layout: methods down, data sets and their backbones across."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import fmean

from couq_dist.io.text import printable
from couq_dist.results.leaderboard import distinct, grouped
from couq_dist.results.report import paper
from couq_dist.results.report.intervals import BySeed, Estimate, average, difference, estimate
from couq_dist.results.report.sweep import (
    PANEL,
    GridSlice,
    Metric,
    Sweep,
    backbone_text,
    by_seed,
    default_reference,
    is_done,
)


@dataclass(frozen=True)
class Column:
    dataset: str
    backbone: str | None = None
    increment: int | None = None  # None for the average

    @property
    def subtitle(self) -> str:
        return backbone_text(self.backbone)


@dataclass(frozen=True)
class Score:
    values: BySeed
    planned_seeds: int
    has_run: bool = True  # false where trials are planned, and none is done
    published: float | None = None
    other_backbone: bool = False
    bold: bool = False

    @property
    def estimate(self) -> Estimate | None:
        return estimate(self.values)

    @property
    def is_partial(self) -> bool:
        return 0 < len(self.values) < self.planned_seeds or not self.has_run


@dataclass(frozen=True)
class ScoreTable:
    name: str
    title: str
    metric: Metric
    setting: GridSlice
    columns: Sequence[Column]
    rows: dict[str, list[Score]]
    upper_bounds: set[str]
    notices: Sequence[str]
    reference: str | None = None  # set where the entries are differences from this method

    @property
    def file_stem(self) -> str:
        return self.setting.file_stem(self.name)

    @property
    def datasets(self) -> list[tuple[str, int]]:
        """The upper row of headings, each with the number of columns below it."""
        groups = groupby(self.columns, lambda column: (column.dataset, column.increment))
        return [(printable(dataset), len(list(columns))) for (dataset, _), columns in groups]

    @property
    def entries(self) -> list[Score]:
        return [entry for row in self.rows.values() for entry in row]

    @property
    def notes(self) -> str:
        """How to read the table, saying only what applies to it."""
        entries = self.entries
        seeds = max(entry.planned_seeds for entry in entries)
        if self.reference:
            notes, bold = ["Both methods of a pair see the same stream."], "the interval excludes 0"
        else:
            notes, bold = [self.metric.meaning], "the best on shared seeds"
        if any(len(entry.values) > 1 for entry in entries):
            notes.append(f"Mean ± 95% confidence interval over {seeds} seeds.")
        else:
            notes.append("One seed, so no interval.")
        if any(entry.is_partial for entry in entries):
            notes.append("n: the seeds finished, if not all.")
        if any(entry.bold for entry in entries):
            notes.append(f"Bold: {bold}.")
        if self.upper_bounds & self.rows.keys():
            notes.append("↑ Takes labels beyond the budget: an upper bound.")
        if any(entry.published is not None for entry in entries):
            notes.append("In brackets, for scale: the paper's figure, from its unpublished splits.")
        if any(entry.other_backbone for entry in entries):
            notes.append("† For ResNet-50, the only backbone that the paper gives here.")
        return " ".join([*self.notices, *notes])

    @property
    def is_wide(self) -> bool:
        """Whether an entry's parts must stand one above the other for the table to fit."""
        return len(self.columns) > 3

    def number(self, value: float) -> str:
        text = f"{value:+z.1f}" if self.reference else f"{value:.1f}"
        return text.replace("-", "−")


@dataclass(frozen=True)
class TablePair:
    scores: ScoreTable
    differences: ScoreTable | None

    @property
    def tables(self) -> list[ScoreTable]:
        return [self.scores, *([self.differences] if self.differences else [])]


def comparisons(sweep: Sweep) -> list[TablePair]:
    """All methods, by each score at each setting."""
    tables = [
        _table(sweep, setting, metric, sweep.methods)
        for setting in sweep.settings
        for metric in sweep.scores.values()
    ]
    return [_compare(table, sweep.reference) for table in tables if table.rows]


def paper_comparisons(sweep: Sweep) -> list[TablePair]:
    """Each of the paper's tables whose methods the run has, with the rows in the paper's order."""
    found = []
    for setting in (at for at in sweep.settings if at.budget in (None, paper.BUDGET)):
        for number, (column, title) in paper.TABLES.items():
            methods = paper.methods_of(number)
            if not {*methods} < {*sweep.methods}:  # a run of just these has the table already
                continue
            table = _table(sweep, setting, sweep.scores[column], methods, number)
            if any(entry.published is not None for entry in table.entries):
                heading = f"{title} (the paper's Table {number}): {table.title}"
                table = replace(table, name=f"paper-table-{number}", title=heading)
                found.append(_compare(table, default_reference(methods)))
    return found


def detail_tables(sweep: Sweep) -> list[ScoreTable]:
    tables = [
        _table(sweep, at, metric, sweep.methods)
        for at in sweep.settings
        for metric in sweep.details.values()
    ]
    return [table for table in tables if table.rows]


def _table(
    sweep: Sweep,
    setting: GridSlice,
    metric: Metric,
    methods: Sequence[str],
    number: int | None = None,
) -> ScoreTable:
    trials = setting.select(sweep.trials)
    datasets = distinct(trials, "dataset")
    places = sorted(grouped(trials, [*PANEL, "increment"]), key=lambda at: datasets.index(at[0]))
    cells = grouped(trials, ["method", *PANEL, "increment"])

    def entry(method: str, place: tuple[object, ...]) -> Score:
        group = cells.get((method, *place), [])
        found = Score(by_seed(group, metric), len(group), not group or is_done(group))
        if group and paper.is_tidy(sweep.protocols[group[0]["dataset"]]):
            theirs = paper.published(group[0], metric.column, number)
            if theirs:
                value = metric.scale * theirs.value
                return replace(found, published=value, other_backbone=theirs.other_backbone)
        return found

    rows = {method: [entry(method, place) for place in places] for method in methods}
    measured = {method for method, row in rows.items() if any(cell.values for cell in row)}
    shown = measured.union(sweep.without_results(setting)) if measured else set()
    rows = {method: row for method, row in rows.items() if method in shown}
    columns = [Column(*place) for place in places]
    if len(columns) > 1:
        columns.append(Column("Average"))
        rows = {method: [*row, _average(row)] for method, row in rows.items()}
    name = metric.column.replace("_", "-")
    return ScoreTable(
        name, metric.label, metric, setting, columns, rows, sweep.upper_bounds, sweep.notices
    )


def _average(row: Sequence[Score]) -> Score:
    theirs = [entry.published for entry in row if entry.published is not None]
    return Score(
        average([entry.values for entry in row]),
        max(entry.planned_seeds for entry in row),
        all(entry.has_run for entry in row),
        fmean(theirs) if len(theirs) == len(row) else None,
        len(theirs) == len(row) and any(entry.other_backbone for entry in row),
    )


def _compare(table: ScoreTable, reference: str) -> TablePair:
    return TablePair(_with_best_in_bold(table), _differences(table, reference))


def _with_best_in_bold(table: ScoreTable) -> ScoreTable:
    def is_best(method: str, column: int) -> bool:
        ours = table.rows[method][column].values
        rivals = [
            row[column].values
            for rival, row in table.rows.items()
            if rival not in (method, *table.upper_bounds) and row[column].values
        ]
        competes = bool(rivals) and method not in table.upper_bounds
        return competes and all(_is_no_worse(ours, theirs) for theirs in rivals)

    rows = {
        method: [replace(entry, bold=is_best(method, column)) for column, entry in enumerate(row)]
        for method, row in table.rows.items()
    }
    return replace(table, rows=rows)


def _is_no_worse(ours: BySeed, theirs: BySeed) -> bool:
    """A method that lacks a hard seed has a higher mean for that alone."""
    leads = difference(ours, theirs).values()
    return len(ours) >= len(theirs) and bool(leads) and fmean(leads) >= 0


def _differences(table: ScoreTable, reference: str) -> ScoreTable | None:
    if reference not in table.rows:
        return None

    def paired(ours: Score, theirs: Score) -> Score:
        entry = Score(difference(ours.values, theirs.values), ours.planned_seeds, ours.has_run)
        return replace(entry, bold=entry.estimate is not None and entry.estimate.excludes_zero)

    rows = {
        method: list(map(paired, row, table.rows[reference]))
        for method, row in table.rows.items()
        if method != reference
    }
    if not any(entry.values for row in rows.values() for entry in row):
        return None
    title = f"{table.metric.title}: paired difference from {printable(reference)} (points)"
    return replace(table, name=f"{table.name}-paired", title=title, rows=rows, reference=reference)
