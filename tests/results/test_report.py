import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from couq_dist.errors import UserError
from couq_dist.results.report import paper, write_report
from couq_dist.results.report.curves import curves
from couq_dist.results.report.exports import as_csv, as_latex, as_markdown
from couq_dist.results.report.inside import inside_trial
from couq_dist.results.report.sweep import Sweep
from couq_dist.results.report.tables import comparisons, paper_comparisons
from couq_dist.results.run import Results


def tables_of(run, find=comparisons, **options):
    pairs = find(Sweep(Results(run), **options))
    return {table.name: table for pair in pairs for table in pair.tables}


@pytest.fixture(scope="module")
def run(make, tmp_path_factory):
    """Unfinished: er_margin lacks one seed on EuroSAT, and couq another."""
    methods, folder = ["er_margin", "couq", "dfm", "oracle"], tmp_path_factory.mktemp("run")
    cells = make.grid(method=methods, seed=range(5))
    cells += make.grid(method=methods, seed=range(5), dataset=["cifar100"], increment=[3])
    make.run(folder, cells, pending=[make.cell("er_margin", 1)], failed=[make.cell("couq", 3)])
    write_report(folder)
    return folder


def sheet(run, name):
    table = pd.read_csv(run / "report" / "tables" / f"{name}_budget-1.25.csv")
    return table.set_index(["method", "dataset"]).sort_index()


def by_seed(run, metric):
    trials = Results(run).trials()
    return 100 * trials.pivot(index="seed", columns=["method", "dataset"], values=metric)


def assert_interval(row, test):
    assert (row.ci95_low, row.ci95_high) == pytest.approx(tuple(test.confidence_interval(0.95)))
    assert row.seeds == test.df + 1


def test_intervals_are_those_of_scipy(run):
    values, table = by_seed(run, "auroc"), sheet(run, "auroc")
    for method in ("couq", "er_margin", "dfm"):
        columns = values[method].assign(Average=values[method].mean(axis=1, skipna=False))
        for dataset, column in columns.items():
            assert_interval(table.loc[method, dataset], stats.ttest_1samp(column.dropna(), 0))
    assert "oracle" not in table.index


def test_differences_pair_the_seeds_that_both_methods_finished(run):
    values, table = by_seed(run, "auroc"), sheet(run, "auroc-paired")
    entries = tables_of(run)["auroc-paired"].rows
    for method in ("er_margin", "dfm"):
        for dataset, entry in zip(("eurosat", "cifar100"), entries[method], strict=False):
            pairs = values[[(method, dataset), ("couq", dataset)]].dropna().to_numpy()
            test = stats.ttest_rel(*pairs.T)
            assert_interval(table.loc[method, dataset], test)
            assert entry.bold == (test.pvalue < 0.05)
    assert table.seeds["er_margin", "eurosat"] == 3


def test_an_upper_bound_is_marked_and_never_the_best(run):
    table = tables_of(run)["accuracy"]
    best = by_seed(run, "accuracy").xs("eurosat", axis=1, level=1).mean().drop("oracle").idxmax()
    assert [method for method, row in table.rows.items() if row[0].bold] == [best]
    assert "| oracle ↑ | 99.0 ± 0.0 (94.8) |" in as_markdown(table)
    assert tables_of(run, reference="oracle")["accuracy-paired"].rows["couq"][0].bold


def test_the_papers_figure_stands_only_beside_its_own_setting(make, run, tmp_path):
    assert list(sheet(run, "auroc").paper["couq"]) == [90.25, 83.3, 97.2]
    drifting = replace(make.cell(), setup={"protocol": {"drift": 0.1}})
    others = [{"budget": 0.05}, {"increment": 1}, {"backbone": None}, {"dataset": "birds"}]
    for cell in [drifting, make.cell("mine"), *(make.cell(**other) for other in others)]:
        make.run(tmp_path, [cell])
        assert tables_of(tmp_path)["auroc"].entries[0].published is None


def test_a_larger_run_has_the_papers_tables_each_with_its_own_figures(make, tmp_path):
    make.run(tmp_path, make.grid(method=["dfm", *reversed(paper.methods_of(2))], seed=[0]))
    table = tables_of(tmp_path, paper_comparisons)["paper-table-2"]
    assert list(table.rows) == paper.methods_of(2)
    assert "(99.2†)" in as_markdown(table)
    assert "99.2,swav_resnet50" in as_csv(table)


def test_the_published_figures_are_the_papers(shared_data):
    text = (shared_data.parent / "paper" / "couq.txt").read_text()
    printed = [re.findall(r"\| ([\d.]+|-)(?= \|)", line) for line in text.splitlines()]
    printed = [[float(value) for value in row if value != "-"] for row in printed]
    for number, (metric, _) in paper.TABLES.items():
        places = []
        for method in paper.methods_of(number):
            trials = [
                {"method": method, "dataset": name, "backbone": backbone, "increment": increment}
                for name, increment in paper.INCREMENTS.items()
                for backbone in paper.BACKBONES
            ]
            found = [paper.published(trial | {"budget": None}, metric, number) for trial in trials]
            row = [round(100 * figure.value, 1) for figure in found if not figure.other_backbone]
            places.append({i for i, line in enumerate(printed) if line[: len(row)] == row})
        assert any(all(first + i in at for i, at in enumerate(places)) for first in places[0])


def test_curves_are_means_over_seeds(make, tmp_path):
    budgets = [0.05, 0.0125]
    make.run(tmp_path, make.grid(method=["couq", "dfm"], budget=budgets, increment=[2, 1]))
    results = Results(tmp_path)
    charts = {chart.file_stem: chart.panels[0] for chart in curves(Sweep(results))}
    for stem, rows, over in (
        ("auroc-over-tasks_budget-5_increment-1", results.where(budget=0.05, increment=1), "task"),
        ("auroc-over-budgets_increment-2", results.where(increment=2), "budget"),
        ("auroc-over-increments_budget-1.25", results.where(budget=0.0125), "increment"),
    ):
        frame = (rows.tasks() if over == "task" else rows.trials()).query("method == 'couq'")
        expected = 100 * frame.groupby(over).auroc.mean().dropna()
        assert charts[stem].series[0].values == pytest.approx(list(expected))
    level = 100 * results.where(method="dfm", increment=2).trials().auroc.mean()
    assert charts["auroc-over-budgets_increment-2"].series[1].values == pytest.approx([level] * 2)


def test_a_trials_scores_look_the_same_in_any_unit(run):
    rounds = Results(run, method="couq", dataset="eurosat", seed=0).rows("iterations")
    scaled = [
        row
        | {name: np.multiply(row[name], 10**i).tolist() for name in row if "scores" in name}
        | {"threshold": row["threshold"] * 10**i}
        for i, row in enumerate(rounds)
    ]
    ours, theirs = (inside_trial(rows).panels[0].series for rows in (rounds, scaled))
    assert [line.name for line in ours] == ["old classes", "new classes", "threshold"]
    for line, other in zip(ours, theirs, strict=True):
        assert line.values == pytest.approx(other.values)
        assert line.values.index(None) == 3  # the gap between two tasks


def test_a_precision_of_zero_is_drawn_and_a_count_of_zero_is_not(run):
    rounds = Results(run, method="dfm", dataset="eurosat", seed=0).rows("iterations")
    drawn = inside_trial([row | {"pseudo_precision": 0.0} for row in rounds]).styles
    assert "pseudo-label precision" in drawn
    assert "labels asked for" not in drawn


def test_names_stay_text_in_every_export(make, tmp_path, awkward_names):
    make.run(tmp_path, make.grid(method=awkward_names, dataset=awkward_names[3:4], seed=[0]))
    table = tables_of(tmp_path)["auroc"]
    tokens = MarkdownIt().enable("table").parse(as_markdown(table))
    cells = [tokens[i + 1].children for i, token in enumerate(tokens) if token.type == "td_open"]
    shown = [[(part.type, part.content) for part in cell] for cell in cells[::2]]
    spelt = [name.replace("\n", r"\n").replace("\x1b", r"\x1b") for name in awkward_names]
    assert shown == [[("text", name)] for name in spelt]
    assert "\n'=HYPERLINK(A1)," in as_csv(table)
    escaped = r"\$\textbackslash{}alpha\_1\$ 50\% \#1 \{x\} \textbackslash{}input\{y\} "
    assert as_latex(table).count(escaped + r"\textasciitilde{}\textasciicircum{}\&") == 2
    write_report(tmp_path, figure_format="svg")
    assert awkward_names[3][:20] in (tmp_path / "report/figures/trial.svg").read_text()


def test_figures_are_pdfs_with_no_type_3_font(run):
    figures = {file.name: file.read_bytes() for file in (run / "report" / "figures").iterdir()}
    curves = {f"{metric}-over-tasks_budget-1.25.pdf" for metric in ("auroc", "accuracy")}
    assert figures.keys() == {"trial.pdf", *curves}
    assert all(pdf.startswith(b"%PDF") and b"/Type3" not in pdf for pdf in figures.values())


def test_a_new_report_removes_what_the_last_one_wrote_and_nothing_else(couq, make, tmp_path):
    run, output, cells = tmp_path / "run", tmp_path / "paper", make.grid(method=["dfm"])
    make.run(run, cells)
    assert couq("report", run, "--output", output).stdout == f"{output / 'report.html'}\n"
    (output / "tables" / "mine.tex").touch()
    stale = [replace(cell, key=f"{cell.key}2") for cell in cells]
    make.run(run, stale, pending=stale)
    assert couq("report", run, "--output", output).returncode == 0
    assert [file.name for file in output.glob("*/*")] == ["mine.tex"]
    assert "3 of 3 trials are pending" in (output / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "cuoq"}, "Did you mean 'couq'"),
        ({"figure_format": "tiff"}, "Choose from pdf, png, svg"),
        ({"dataset": "eurosat", "increment": 3}, "No trial passes"),
        ({"methods": "couq"}, "Did you mean 'method'"),
    ],
)
def test_mistakes(run, options, message):
    with pytest.raises(UserError, match=message):
        write_report(run, **options)
