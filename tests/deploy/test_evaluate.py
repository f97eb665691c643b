import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import couq_dist
from couq_dist.deploy.held_out import paired


@pytest.fixture
def checked(field):
    """The pool with its labels, and enough noise to be confused."""
    vectors = couq_dist.load_features(field.pool).vectors
    vectors[::2] += np.random.default_rng(0).normal(scale=2, size=(100, 32))
    frame = pd.DataFrame({"label": field.truth.values(), "embedding": list(vectors)})[:170]
    frame.to_parquet(field.folder / "checked.parquet")
    return field.folder / "checked.parquet", frame.label


@pytest.mark.filterwarnings("ignore:.*ill-defined")
def test_the_figures_are_scikit_learn_s(field, checked, couq):
    source, truth = checked
    result = json.loads(couq("evaluate", source, "--model", field.model, "--format", "json")[1])
    rows = pd.DataFrame(couq_dist.predict(source, field.model))
    is_known, names = ~truth.isin(["River", "Highway"]), sorted(set(truth))
    known = rows[is_known].assign(is_right=rows.label == truth)
    assert result["accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, rows.label))
    expected = metrics.balanced_accuracy_score(truth[is_known], known.label)
    assert result["known_accuracy"] == pytest.approx(expected) and expected < 1
    assert result["false_alarm_rate"] == pytest.approx(known.is_novel.mean())
    assert result["caught"] == pytest.approx(rows.is_novel[~is_known].mean())
    bins = known.groupby(pd.cut(known.confidence, np.linspace(0, 1, 16)), observed=True)
    gaps = (bins.confidence.mean() - bins.is_right.mean()).abs()
    expected = np.average(gaps, weights=bins.size())
    assert result["calibration_error"] == pytest.approx(expected, abs=1e-5)

    matrix = metrics.confusion_matrix(truth, rows.label)
    precision, recall, _, support = metrics.precision_recall_fscore_support(truth, rows.label)
    for code, name in enumerate(names):
        own = result["classes"][name]
        assert (own["samples"], own["accuracy"]) == (support[code], recall[code])
        assert (own["precision"] or 0) == precision[code]
        counts = dict(zip(names, matrix[code], strict=True))
        assert own["confusions"] == {k: v for k, v in counts.items() if v and k != name}


def test_two_versions_stand_side_by_side(field, checked, couq):
    field.adapt()
    couq_dist.change_classes(field.model, remove=["Pasture"], candidate=True)
    result = couq_dist.evaluate(checked[0], field.model, version=3, against=2)
    assert result.against == couq_dist.evaluate(checked[0], field.model)
    assert [fall.name for fall in result.fell] == ["Pasture"]
    printed = couq("evaluate", checked[0], "--model", field.model, "--against", 1)[1]
    assert f"{result.against.accuracy:.1%}" in printed
    assert "version 2  version 1" in printed and "No class fell" in printed


def test_chance_seldom_makes_one_of_many_classes_fall():
    rng, codes = np.random.default_rng(0), np.arange(100).repeat(50)
    names, alarms = list(map(str, range(100))), 0
    for _ in range(40):
        was_right, is_right = rng.random((2, len(codes))) < 0.8
        alarms += bool(paired(names, codes, was_right, is_right).fell)
    assert alarms <= 3
    is_right[codes == 7] &= np.arange(50) < 15
    assert [fall.name for fall in paired(names, codes, was_right, is_right).fell] == ["7"]


def test_samples_that_were_learnt_are_counted(field):
    assert couq_dist.evaluate(field.folder / "known.npz", field.model).copies == 180


def test_a_method_that_only_detects_has_no_accuracy(make_field, couq):
    field = make_field(method="dfm")
    options = ("evaluate", field.folder / "known.npz", "--model", field.model, "--against", 1)
    result = json.loads(couq(*options, "--format", "json")[1])
    assert result["accuracy"] is None and result["false_alarm_rate"] < 0.2
    assert couq(*options)[0] == 0
