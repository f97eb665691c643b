"""The release's models take every operation."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import couq_dist
from couq_dist.deploy.transaction import changing
from couq_dist.deploy.versions import ModelFolder


def rows_of(file):
    with Path(file).open() as lines:
        return {row["id"]: row["label"] for row in csv.DictReader(lines)}


@pytest.mark.parametrize("method", ["propagation", "couq"])
def test_a_released_model_is_checked_changed_and_exported(released, method, caplog):
    model = Path("models", method)
    first, second = (couq_dist.predict("test.npz", model, version=number) for number in (1, 2))
    assert all(0 < row["confidence"] <= 1 for row in first)
    compared = couq_dist.evaluate("test.npz", model, against=1)
    assert (compared.against.accuracy, compared.accuracy) == pytest.approx((3 / 6, 4 / 6), abs=0.05)

    couq_dist.change_classes(model, {"ash": "alder"})
    renamed = [
        row | {"label": row["label"].replace("ash", "alder"), "version": 3} for row in second
    ]
    assert couq_dist.predict("test.npz", model) == renamed
    couq_dist.restore(model)
    added = couq_dist.add("second.npz", model)
    assert added.new_classes == ["fir"] and added.held_out.after > 0.9
    assert couq_dist.evaluate("test.npz", model).accuracy > 0.8
    couq_dist.change_classes(model, {"ash": "beech"}, ["cedar"])
    assert [each.name for each in couq_dist.list_classes(model)] == ["beech", "elm", "fir"]

    couq_dist.restore(model, 2)
    answers = rows_of(model / "versions/2/answers.csv")
    outcome = couq_dist.adapt(
        "second.npz", model, 12, labels="second.csv", rounds=1, candidate=True
    )
    assert couq_dist.prune(model, keep=1) == [1, 3, 4, 5]
    couq_dist.export(model, "labels.csv")
    assert answers.items() <= rows_of("labels.csv").items()
    assert "did not record them" in caplog.text
    assert couq_dist.evaluate("test.npz", model, version=outcome.version, against=2).fell == []

    with np.load("test.npz") as test:
        estimator = couq_dist.OpenWorldClassifier.load(model)
        assert estimator.partial_fit(test["embedding"], test["label"]).classes_.size == 6


def test_a_released_fit_is_from_no_version_and_guesses_are_no_examples(released):
    model = Path("models/propagation")
    assert [each.parent for each in couq_dist.list_versions(model).values()] == [None, 1]
    stored = {example.id for own in ModelFolder(model).examples(2).values() for example in own}
    with changing(model) as transaction:
        shown = {
            example.id for own in transaction.load("cpu")[0].examples.values() for example in own
        }
    given = {
        id
        for id in stored
        if id.startswith("known/") or id in rows_of(model / "versions/2/answers.csv")
    }
    assert shown == given < stored


def test_a_released_adaptation_keeps_its_answers_when_its_parent_is_gone(released):
    shutil.rmtree("models/propagation/versions/1")
    couq_dist.export("models/propagation", "labels.csv")
    assert rows_of("labels.csv") == rows_of("models/propagation/versions/2/answers.csv")


def test_a_released_model_that_is_saved_again_loads_without_a_fit(released, monkeypatch):
    model = Path("models/propagation")
    rows = couq_dist.predict("test.npz", model)
    couq_dist.OpenWorldClassifier.load(model).save(model)
    monkeypatch.setattr("couq_dist.methods.parts.kernel_head.Ridge", None)
    assert couq_dist.predict("test.npz", model) == [row | {"version": 3} for row in rows]
