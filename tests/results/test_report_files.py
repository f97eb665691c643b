"""The report's tables and figures, as they reach a paper."""

import io
import subprocess
import warnings
from dataclasses import replace
from itertools import combinations

import pandas as pd
import pytest
from matplotlib import font_manager
from matplotlib.text import Text
from PIL import Image

from couq_dist.results.report import fonts, write_report
from couq_dist.results.report.charts import styles_of
from couq_dist.results.report.curves import curves
from couq_dist.results.report.drawing import draw, figures
from couq_dist.results.report.exports import EXPORTS, as_latex
from couq_dist.results.report.page import Contents
from couq_dist.results.report.sweep import Sweep
from couq_dist.results.run import Results

COLUMN_INCHES = 3.25


def contents_of(run, **filters):
    return Contents(Sweep(Results(run, **filters)))


def table_of(contents, name):
    return next(table for table in contents.tables if table.name == name)


def texts_of(figure):
    figure.draw_without_rendering()
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def test_a_copy_that_crashed_on_the_hard_seed_is_not_the_best(make, tmp_path):
    cells = make.grid(method=["couq", "copy", "weak"])
    store = make.run(tmp_path, cells, pending=cells)
    for cell in cells:
        tasks, iterations = make.records(cell)
        accuracy = (0.9, 0.8, 0.3)[cell.seed] - 0.01 * (cell.method == "weak")
        if (cell.method, cell.seed) == ("copy", 2):
            store.write_failed(cell, "ValueError: too hard")
        else:
            store.write_done(cell, [replace(tasks[0], measures={"accuracy": accuracy})], iterations)
    rows = table_of(contents_of(tmp_path), "accuracy").rows
    assert rows["copy"][0].estimate.mean > rows["couq"][0].estimate.mean
    assert [method for method, row in rows.items() if row[0].bold] == ["couq"]


def test_every_file_says_what_it_lacks_and_keeps_a_method_with_no_result(make, tmp_path):
    setup = {"protocol": {"evaluation": "validation"}}
    cells = [replace(cell, setup=setup) for cell in make.grid(method=["couq", "late"])]
    make.run(tmp_path, cells, pending=cells[3:])
    contents = contents_of(tmp_path, seed=[0, 1])
    notices = contents.sweep.notices
    assert all(word in " ".join(notices) for word in ("validation", "2 of 4", "seed"))
    for table in contents.tables:
        assert "late" in table.rows or table.reference
        for export in EXPORTS.values():
            assert all(notice in export(table) for notice in notices)
    sheet = pd.read_csv(io.StringIO(EXPORTS["csv"](table_of(contents, "auroc"))))
    assert dict(zip(sheet.method, sheet.seeds, strict=True)) == {"couq": 2, "late": 0}
    heading = " ".join(figures(contents.curves[0])[0].get_suptitle().split())
    assert all(notice in heading for notice in [*notices, "No finished trial: late."])


def test_detection_before_labels_stands_first_and_other_measures_follow(make, tmp_path):
    cell = make.cell()
    tasks, iterations = make.records(cell)
    measures = {"unseen_auroc": 0.7, "auroc": 0.9, "forgetting": 0.05}
    store = make.run(tmp_path, [cell], pending=[cell])
    store.write_done(cell, [replace(task, measures=measures) for task in tasks], iterations)
    means = {table.name: table.entries[0].estimate.mean for table in contents_of(tmp_path).tables}
    assert list(means)[:3] == ["unseen-auroc", "auroc", "forgetting"]
    assert list(means.values())[:3] == pytest.approx([70, 90, 5])


def test_a_report_on_a_part_or_on_several_runs_leaves_the_full_one(couq, make, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    cells = make.grid(method=["dfm", "a/b"]), make.grid(method=["incdfm"])
    for run, grid in zip((ours, theirs), cells, strict=True):
        make.run(run, grid, pending=grid, name=run.name)
    full = write_report(ours).read()
    pages = [
        couq("report", ours, *more).stdout.strip()
        for more in (["--seed", 0, "--seed", 2], [theirs], ["--method", "a/b"])
    ]
    assert pages[0] == str(ours / "report_seed-0+2/report.html")
    assert pages[1] == str(ours / "report_with-theirs/report.html")
    assert len(list(ours.glob("report*/report.html"))) == 4
    assert (ours / "report/report.html").read_bytes() == full


def test_several_runs_share_a_table(make, tmp_path):
    for method in ("couq", "dfm"):
        make.run(tmp_path / method, make.grid(method=[method]), name=method)
    contents = Contents(Sweep(Results(tmp_path / "couq", tmp_path / "dfm")))
    paired = table_of(contents, "auroc-paired").rows["dfm"][0].estimate.mean
    means = [Results(tmp_path / method).trials().auroc.mean() for method in ("dfm", "couq")]
    assert paired == pytest.approx(100 * (means[0] - means[1]))


def test_figures_fit_a_column_whole_and_can_be_read(make, tmp_path):
    long = "a_data_set_with_a_very_long_name_that_has_no_space_to_break_at_anywhere_at_all"
    methods = ["couq", long, *(f"method {number}" for number in range(7))]
    make.run(tmp_path, make.grid(method=methods, dataset=[long, "b", "c", "d"], seed=[0]))
    contents = contents_of(tmp_path)
    for chart in (contents.curves[0], contents.figures[-1]):
        parts = figures(chart)
        assert sum(len(figure.axes) for figure in parts) == len(chart.panels)
        for figure in parts:
            assert figure.get_figwidth() == COLUMN_INCHES
            for text in texts_of(figure):
                box = text.get_window_extent()
                assert text.get_fontsize() >= 7
                assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners())
        assert long in "".join(text.get_text() for text in texts_of(parts[0])).replace("\n", "")
    _, png = next(draw(contents.curves[0], "png"))
    assert Image.open(io.BytesIO(png)).width <= 300 * COLUMN_INCHES


def test_lines_differ_without_their_colour(make, tmp_path):
    make.run(tmp_path, make.grid(seed=[0]))
    for styles in (styles_of(map(str, range(28))), contents_of(tmp_path).figures[-1].styles):
        for one, other in combinations(styles.values(), 2):
            assert (one.dash, one.marker) != (other.dash, other.marker)


@pytest.mark.parametrize("installed", [True, False])
def test_chinese_names_are_never_boxes(make, tmp_path, monkeypatch, caplog, require, installed):
    fonts._covering.cache_clear()
    if not installed:
        monkeypatch.setattr(font_manager, "findSystemFonts", list)
    elif not subprocess.check_output([require("fc-list"), ":lang=zh"]):
        pytest.skip("needs a Chinese font")
    make.run(tmp_path, make.grid(method=["方法"], dataset=["卫星"], seed=[0]))
    chart = curves(Sweep(Results(tmp_path)))[0]
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each box that it draws
        list(draw(chart, "pdf"))
    assert figures(chart)[0].axes[0].get_title("left")[:2] == ("卫星" if installed else "[U")
    assert len([record for record in caplog.records if record.levelname == "WARNING"]) == (
        not installed
    )
    fonts._covering.cache_clear()


def test_every_latex_table_compiles_and_has_its_own_label(make, tmp_path, awkward_names, require):
    methods = ["couq", "oracle", "方法 é α", *awkward_names]
    cells = make.grid(method=methods, dataset=["eurosat", "b", "c", awkward_names[3]], seed=[0, 1])
    make.run(tmp_path, cells, failed=cells[:1])
    tables = contents_of(tmp_path).tables
    one_column = contents_of(tmp_path, dataset="eurosat").tables[0]
    body = [as_latex(table) + r"\clearpage" for table in [*tables, replace(one_column, name="one")]]
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text("\n".join([preamble, *body, r"\end{document}"]), "utf-8")
    command = [require("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert "Overfull" not in done.stdout
    labels = (tmp_path / "paper.aux").read_text("utf-8")
    assert all(labels.count(rf"\newlabel{{tab:{table.file_stem}}}") == 1 for table in tables)
