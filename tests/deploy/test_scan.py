"""`scan` as people call it. test_scan_quality.py holds it to real data."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import couq_dist
from couq_dist import OpenWorldClassifier, UserError
from couq_dist.deploy.scan import comparison

KNOWN = ["Forest", "Sea Lake", "Pasture"]


@pytest.fixture(scope="module")
def classifier(blobs):
    return OpenWorldClassifier().fit(*blobs(KNOWN, 60, seed=0))


def files_of(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_the_command_finds_each_new_class_and_changes_nothing(couq, field):
    before, sheet = files_of(field.model), field.folder / "rows.csv"
    arguments = "scan", field.pool, "--model", field.model
    status, out, _ = couq(*arguments, "--format", "json", "--output", sheet)
    found = json.loads(out)
    assert (status, found["verdict"], found["p_value"]) == (0, "new_class", 0.001)
    names = [[field.truth[id] for id in group["ids"]] for group in found["groups"][:2]]
    assert {group[0] for group in names} == {"River", "Highway"}
    assert all(group.count(group[0]) == 40 for group in names)
    assert files_of(field.model) == before

    rows = pd.read_csv(sheet).set_index("id")
    assert list(rows.index) == list(field.truth)
    assert list(rows.index[rows.is_novel]) == list(rows.index[rows.novelty > 0])
    assert list(rows.index[rows.is_novel]) == found["novel_ids"]
    assert set(rows.index[rows.group == 1]) == set(found["groups"][0]["ids"])
    table = couq(*arguments)[1]
    assert table.startswith("New class (p = 0.001)")
    assert f"--budget {found['suggested_budget']}" in table

    field.adapt(budget=found["suggested_budget"])
    assert field.accuracy() > 0.95
    assert couq_dist.scan(field.pool, field.model).verdict == "nothing_new"
    assert couq_dist.scan(field.pool, field.model, version=1).to_dict() == found


def test_the_contact_sheet_shows_the_groups_and_names_stay_text(make_field, browser):
    markup = '<img src=x onerror="document.title=1">'
    field = make_field(known=[markup + name for name in KNOWN])
    for id, name in field.truth.items():
        (field.folder / "images" / id).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), "red" if name == "River" else "blue").save(
            field.folder / "images" / id
        )
    sheet = field.folder / "sheet.html"
    pool = couq_dist.Input(field.pool, images=field.folder / "images")
    for _ in range(2):  # an earlier scan's file may be replaced
        found = couq_dist.scan(pool, field.model, output=sheet)
    with browser.new_page() as page:
        page.goto(sheet.as_uri())
        expect(page.locator("h1")).to_contain_text("New class")
        expect(page.locator("section")).to_have_count(len(found.groups))
        expect(page.locator("section").first).to_contain_text(f"resembles {markup}")
        shown = page.locator("section").first.locator("img")
        assert shown.evaluate_all("all => all.map(img => img.naturalWidth)") == [8] * 10
        expect(shown.first).to_have_attribute("alt", found.groups[0].ids[0])


@pytest.mark.parametrize("name", ["notes.txt", "labels.csv", "mine.html", "mine.json"])
def test_a_file_that_is_no_scan_is_never_replaced(couq, tmp_path, name):
    (tmp_path / name).write_text("id,label\n")
    status, out, err = couq("scan", "pool", "--model", "model", "--output", tmp_path / name)
    assert (status, out) == (2, "")
    assert name in err
    assert (tmp_path / name).read_text() == "id,label\n"


@pytest.mark.parametrize("size", [1, 2, 7, 90])
def test_nothing_new_asks_for_no_labels(classifier, blobs, size):
    found = classifier.scan(blobs(KNOWN, 30, seed=2)[0][:size])
    assert (found.verdict, found.groups, found.suggested_budget) == ("nothing_new", [], 0)
    assert found.novelty.shape == found.is_novel.shape == (size,)


def test_a_handful_of_new_samples_is_enough(classifier, blobs):
    found = classifier.scan(blobs(["River"], 5, seed=2)[0])
    assert (found.verdict, found.suggested_budget) == ("new_class", 5)
    assert sorted(found.groups[0].ids) == list(range(5))


def test_copies_and_named_frames_of_one_odd_sample_count_once(classifier, blobs):
    usual = blobs(KNOWN, 100, seed=2)[0]
    odd = usual[0] + np.random.default_rng(0).normal(scale=0.3, size=32).astype(np.float32)
    assert classifier.scan([*usual, *[odd] * 20]).verdict == "nothing_new"
    frames = [*usual, *(odd + np.random.default_rng(1).normal(scale=0.1, size=(20, 32)))]
    assert classifier.scan(frames).verdict == "new_class"
    assert classifier.scan(frames, [None] * 300 + ["film"] * 20).verdict == "nothing_new"


def test_a_batch_in_several_parts_is_judged_whole(classifier, blobs, monkeypatch):
    monkeypatch.setattr("couq_dist.deploy.scan.verdict._PART", 300)
    vectors, labels = blobs([*KNOWN, "River"], 250, seed=2)
    found = classifier.scan(vectors)
    assert set(found.groups[0].ids) >= set(np.flatnonzero(labels == "River"))
    assert found.is_novel[labels != "River"].mean() < 0.1


@pytest.mark.parametrize("method", ["couq", "dfm", "random"])
def test_any_method_can_scan(blobs, method):
    classifier = OpenWorldClassifier(method).fit(*blobs(KNOWN, 40, seed=0))
    assert classifier.scan(blobs(KNOWN, 40, seed=2)[0]).p_value > 0.005
    vectors, labels = blobs([*KNOWN, "River"], 40, seed=2)
    found = classifier.scan(vectors)
    assert found.verdict == "new_class"
    assert found.is_novel[labels == "River"].all()


def test_a_model_of_one_class_can_scan(blobs):
    classifier = OpenWorldClassifier().fit(*blobs(["Forest"], 60, seed=0))
    assert classifier.scan(blobs(["Forest"], 40, seed=2)[0]).p_value > 0.005
    assert classifier.scan(blobs(["Forest", "River"], 40, seed=2)[0]).verdict == "new_class"


def test_a_model_of_too_few_samples_says_what_it_needs(blobs):
    classifier = OpenWorldClassifier().fit(*blobs(KNOWN, 3, seed=0))
    with pytest.raises(UserError, match=r"holds 9 independent samples.*couq add"):
        classifier.scan(blobs(KNOWN, 3, seed=1)[0])


@pytest.mark.parametrize("count", [8, 40])
def test_a_row_has_no_part_in_its_own_trend(count):
    rng = np.random.default_rng(0)
    points, targets = rng.normal(size=(count, 16)), rng.normal(size=count)
    ridge = Ridge(comparison._TREND_RIDGE, fit_intercept=False)
    expected = cross_val_predict(ridge, points, targets, cv=LeaveOneOut())
    np.testing.assert_allclose(comparison._left_out_ridge(points, targets), expected)
