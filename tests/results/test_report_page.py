"""The report in a real browser."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from couq_dist.experiment.records import ClassRecord
from couq_dist.results.report import paper
from couq_dist.results.report.page import Contents, render_page
from couq_dist.results.report.sweep import Sweep
from couq_dist.results.run import Results

FIFTEEN = list(dict.fromkeys([*paper.methods_of(1), *paper.methods_of(2)]))


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a run's page alone in a folder, and fails on any error or request that it makes."""
    page, faults, file = browser.new_page(offline=True), [], tmp_path / "alone" / "report.html"
    page.on("pageerror", faults.append)
    page.on("console", faults.append)
    page.on(
        "request", lambda request: request.url.startswith(file.as_uri()) or faults.append(request)
    )

    def open_report(store):
        file.parent.mkdir()
        file.write_text(render_page(Contents(Sweep(Results(store.location)))), "utf-8")
        page.goto(file.as_uri())
        return page

    yield open_report
    page.close()
    assert faults == []


def drawn_values(plot, name):
    """A line's values, read off the picture by its axis."""
    line = plot.locator(f'[data-name="{name}"] .line').get_attribute("d")
    ticks = plot.locator(".y-tick").evaluate_all(
        "ts => ts.map(t => [t.getAttribute('y'), t.textContent])"
    )
    heights = [float(y) for y in re.findall(r",([\d.]+)", line)]
    return list(np.polyval(np.polyfit(*np.array(ticks, float).T, 1), heights))


def test_two_methods_over_budgets_and_increments(visit, make, tmp_path):
    cells = make.grid(method=["couq", "dfm"], budget=[0.05, 0.0125], increment=[1, 2])
    page = visit(make.run(tmp_path, cells))
    expect(page.locator("#scores h3:visible").first).to_contain_text("budget 1.25%, increment 1")
    page.locator("nav [name=budget]").select_option(label="5%")
    page.locator("nav [name=increment]").select_option("2")
    expect(page.locator(".chart:visible")).to_have_count(6)

    chosen = Results(tmp_path, method="couq", budget=0.05, increment=2)
    first_mean = page.locator("#scores .mean:visible").first
    expect(first_mean).to_have_text(f"{100 * chosen.trials().auroc.mean():.1f}")
    expected = 100 * chosen.tasks().groupby("task").auroc.mean().dropna()
    plot = page.locator(".chart:visible .plot").first
    assert drawn_values(plot, "couq") == pytest.approx(list(expected), abs=0.01)
    plot.hover(position={"x": 80, "y": 100})
    expect(page.locator("#tooltip")).to_contain_text(f"couq{expected[1]:.4g}")


def test_any_trial_can_be_looked_into(visit, make, tmp_path):
    page = visit(make.run(tmp_path, make.grid(method=["random", "couq", "dfm", "oracle"])))
    trial = page.locator("#trial")
    expect(trial.locator("[name=method]")).to_have_value("couq")
    trial.locator("[name=seed]").select_option("2")
    trial.locator("[name=method]").select_option("dfm")
    expected = 100 * Results(tmp_path, method="dfm", seed=2).iterations().pool_auroc
    drawn = drawn_values(trial.locator(".plot").nth(1), "pool AUROC")
    assert drawn == pytest.approx(list(expected), abs=0.01)
    trial.locator("[name=method]").select_option("oracle")
    expect(trial.locator('[data-name="old classes"]')).to_have_count(0)


def test_choices_drive_the_trial_and_survive_back_and_reload(visit, make, tmp_path):
    cells = make.grid(method=["couq", "dfm"], budget=[0.05, 0.0125])
    page = visit(make.run(tmp_path, cells, pending=[make.cell(seed=2)]))
    budget, title = page.locator("nav [name=budget]"), page.locator("#trial .iterations h3")

    def expect_drawn(share, seed):
        expect(budget).to_have_value(f"{share / 100}")
        expect(page.locator("#trial [name=seed]")).to_have_value(f"{seed}")
        expect(page.locator("#scores h3:visible").first).to_contain_text(f"budget {share}%")
        expect(title).to_contain_text(f"budget {share}%, increment 2, seed {seed}")

    budget.select_option(label="5%")
    page.locator("#trial [name=seed]").select_option("2")
    page.locator(".chart:visible").first.get_by_role("button", name="dfm").click()
    for move in (page.reload, lambda: (page.goto("about:blank"), page.go_back())):
        move()
        expect_drawn(5, 2)
        expect(page.locator(".chart:visible [aria-pressed=true]").first).to_have_text("dfm")
    budget.select_option(label="1.25%")
    expect(page.locator("#trial .absent")).to_have_text("This trial is still to run.")
    expect(page.locator("#trial [name=seed]")).to_have_value("2")
    expect(title).to_be_hidden()
    page.go_back()
    expect_drawn(5, 2)
    page.go_back()
    page.go_back()
    expect_drawn(5, 0)


def test_a_sorted_trial_leads_to_its_classes_and_confusions(visit, make, tmp_path, awkward_names):
    cells, markup = make.grid(method=["couq", "random"]), awkward_names[1]
    store = make.run(tmp_path, cells, pending=cells)
    for cell in cells:
        tasks, iterations = make.records(cell)
        wrong = [{"predicted": markup, "count": 2 + cell.seed}, {"predicted": None, "count": 1}]
        classes = [
            ClassRecord(markup, 0, 10, 1.0, 1.0, []),
            ClassRecord("River", 2, 10, 0.7 - cell.seed / 10, 0.7, wrong),
        ]
        store.write_done(cell, [*tasks[:-1], replace(tasks[-1], by_class=classes)], iterations)
    page = visit(store)
    worst_class = page.locator("#classes tbody tr").first.locator("> *")
    expect(worst_class).to_have_text(["River", "60.0", "60.0"])

    best = Results(tmp_path).trials().sort_values("accuracy").iloc[-1]
    for _ in ("rising", "falling"):
        page.locator("#trials").get_by_role("button", name="Accuracy (%)").click()
    page.reload()
    page.locator("#trials tbody a").first.click()
    expect(page.locator("#trial [name=method]")).to_have_value(best.method)
    expect(page.locator("#trial")).to_be_in_viewport()
    wrong = 2 + best.seed
    figures = ["River", "2", "10", f"{90 - 10 * wrong}.0", markup, f"{10 * wrong}.0"]
    expect(page.locator(".confusions tbody tr").first.locator("> *")).to_have_text(figures)
    expect(page.locator(".matrix .wrong")).to_have_text(
        [f"River taken for {markup}: {wrong} of 10", "River taken for (unnamed group): 1 of 10"]
    )
    expect(page.locator("img")).to_have_count(0)


def test_a_phone_keeps_method_names_in_view_and_labels_apart(visit, make, tmp_path):
    cells = make.grid(method=["couq", "dfm"], dataset=[f"data set {n}" for n in range(8)], seed=[0])
    store = make.run(tmp_path, cells, pending=cells)
    for cell in cells:
        tasks, iterations = make.records(cell)
        tasks = [replace(tasks[1], task=task) for task in range(30)]
        store.write_done(cell, tasks, [replace(iterations[0], task=task) for task in range(1, 30)])
    page = visit(store)
    page.set_viewport_size({"width": 390, "height": 800})
    for section in ("#scores", "#trials"):
        table = page.locator(f"{section} .scroll").first
        assert table.evaluate("box => (box.scrollLeft = 1000, box.scrollLeft)") > 100
        assert 0 < table.locator("tbody th").first.bounding_box()["x"] < 50
    for section in ("#curves", "#trial"):
        ticks = page.locator(f"{section} .plot").first.locator(".x-tick")
        boxes = ticks.evaluate_all("ticks => ticks.map(t => t.getBoundingClientRect().toJSON())")
        assert len(boxes) > 2
        assert all(one["right"] < other["left"] < 390 for one, other in pairwise(boxes))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_fifteen_methods_can_be_told_apart_on_any_screen(visit, make, tmp_path):
    cells = make.grid(method=FIFTEEN, backbone=paper.BACKBONES, seed=[0, 1])
    page = visit(make.run(tmp_path, cells))
    chart = page.locator(".chart").first
    assert len(set(chart.locator(".key").evaluate_all("ks => ks.map(k => k.outerHTML)"))) == 15
    expect(chart.locator(".band:visible")).to_have_count(0)
    chart.get_by_role("button", name="incdfm").click()
    page.mouse.move(0, 0)
    expect(chart.locator(".band:visible")).to_have_count(3)
    expect(chart.locator('[data-name="couq"]').first).to_have_css("opacity", "0.13")
    for width in (1400, 800, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_an_unfinished_sweep_says_so_and_names_stay_text(visit, make, tmp_path, awkward_names):
    markup = awkward_names[1]
    cells = make.grid(method=awkward_names, dataset=[markup], backbone=[markup])
    page = visit(make.run(tmp_path, cells, cells[:1], cells[3:4], name=markup, error=markup))
    expect(page.get_by_role("status")).to_contain_text("1 of 18 trials are pending")
    expect(page.locator("#scores tbody tr").first).to_contain_text("n=2")
    for place in ("h1", "#failures pre", "#scores tbody th >> nth=1", ".legend button >> nth=1"):
        expect(page.locator(place)).to_have_text(markup)
    expect(page.locator("img")).to_have_count(0)
