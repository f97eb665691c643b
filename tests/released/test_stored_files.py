"""What the release stored opens whole. write_files.py made the archive."""

import csv
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import couq_dist
from tests.released.write_files import BACKBONE, MODELS


def column(rows, name):
    return [row[name] for row in rows]


@pytest.mark.parametrize("method", MODELS)
@pytest.mark.parametrize("version", [1, 2])
def test_each_version_predicts_as_it_did(released, method, version):
    couq_dist.restore(f"models/{method}", version)
    rows = couq_dist.predict("test.npz", f"models/{method}")
    expected = released["models"][method]["predictions"][version - 1]
    for name in ("id", "label", "is_novel"):
        assert column(rows, name) == column(expected, name)
    assert column(rows, "novelty") == pytest.approx(column(expected, "novelty"), abs=1e-3)


@pytest.mark.parametrize("method", ["propagation", "couq"])
def test_an_unfinished_adaptation_resumes_at_its_open_questions(released, method):
    model, expected = Path("models", method), released["models"][method]
    Path("none.csv").write_text("id,label\n")
    waiting = couq_dist.adapt("second.npz", model, 12, labels="none.csv")
    assert (waiting.ids, waiting.labels_used) == (expected["open"], len(expected["answered"]))

    assert couq_dist.adapt("second.npz", model, 12, labels="second.csv").version == 3
    with (model / "versions/3/answers.csv").open() as file:
        assert set(column(csv.DictReader(file), "id")) >= {*expected["answered"], *waiting.ids}
    with np.load("second.npz") as pool:
        predicted = couq_dist.OpenWorldClassifier.load(model).predict(pool["embedding"])
        assert np.mean(predicted == pool["label"]) > 0.9


@pytest.mark.parametrize("level", ["trials", "tasks", "iterations"])
def test_a_run_keeps_every_value(released, level):
    rows, expected = couq_dist.Results("run").rows(level), released["run"][level]
    assert [{name: row[name] for name in expected[0]} for row in rows] == expected


def test_a_run_makes_a_report(released):
    assert "propagation" in Path(str(couq_dist.write_report("run"))).read_text()


def test_stored_features_are_not_embedded_again(released):
    def embedding(done, total):
        pytest.fail("the store's embeddings were passed over")

    backbone = couq_dist.Backbone(**BACKBONE)
    stored = couq_dist.load_features("images", backbone, store="features", progress=embedding)
    assert list(stored.unreadable) == ["ash/empty.png"]
    for features in (stored, couq_dist.load_features("extracted.parquet")):
        assert features.ids == released["features"]["ids"]
        assert features.vectors.tolist() == released["features"]["vectors"]
        assert features.recipe.backbone.name == BACKBONE["name"]


@pytest.mark.parametrize("method", ["propagation", "couq"])
def test_a_released_learner_that_lacks_an_array_is_refused_by_name(released, method):
    file = Path("models", method, "versions/2/learner.safetensors")
    arrays = safetensors.numpy.load_file(file)
    for lacking in arrays.keys() - {"task_threshold"}:  # which a learner need not have
        safetensors.numpy.save_file({k: v for k, v in arrays.items() if k != lacking}, file)
        with pytest.raises(couq_dist.UserError, match=f"{file} (lacks|is damaged)"):
            couq_dist.OpenWorldClassifier.load(file.parents[2])
