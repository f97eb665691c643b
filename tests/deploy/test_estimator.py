import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

import couq_dist
from couq_dist.deploy.estimator import OpenWorldClassifier


def test_it_passes_the_checks_of_scikit_learn():
    results = check_estimator(OpenWorldClassifier(), on_fail=None, on_skip=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("names", [["a", "b", "c", "longer", "0"], [7, -3, 100, 0, 2**40]])
def test_labels_of_either_kind_survive_adapting_and_saving(blobs, tmp_path, names):
    pool, truth = blobs(names, 40, seed=1)
    model = OpenWorldClassifier().fit(*blobs(names[:3], 60, seed=0))
    assert model.is_novel(pool)[np.isin(truth, names[3:])].mean() > 0.9
    model.adapt(pool, lambda rows: truth[rows], budget=12)
    assert len(model.queries_) <= 12
    assert model.classes_.tolist() == sorted(names)
    assert model.score(*blobs(names, 20, seed=2)) > 0.95
    assert model.save(tmp_path) == 1
    assert OpenWorldClassifier.load(tmp_path).predict(pool).tolist() == model.predict(pool).tolist()


def test_unnamed_groups_take_no_known_number(blobs):
    pool, truth = blobs([-2, -3, 5, 9], 40, seed=1)
    model = OpenWorldClassifier().fit(*blobs([-2, -3, 5], 60, seed=0)).adapt(pool)
    assert np.mean(model.predict(pool[truth == 9]) < -3) > 0.9


def test_it_agrees_with_the_commands(field):
    with np.load(field.pool) as pool:
        vectors, truth = pool["embedding"], np.array(list(field.truth.values()))
    model = OpenWorldClassifier.load(field.model).adapt(vectors, truth.__getitem__, budget=12)
    field.adapt()
    rows = couq_dist.predict(field.pool, field.model)
    assert model.predict(vectors).tolist() == [row["label"] for row in rows]
    assert model.is_novel(vectors).tolist() == [row["is_novel"] for row in rows]


@pytest.mark.parametrize(
    ("labeller", "message"),
    [
        (None, "needs a labeller"),
        (lambda rows: [], "gave 0 labels"),
        (lambda rows: ["text"] * len(rows), "which are integers"),
        (lambda rows: [0.5] * len(rows), "not an integer"),
    ],
)
def test_a_bad_labeller_leaves_the_model_as_it_was(blobs, labeller, message):
    model = OpenWorldClassifier().fit(*blobs([0, 1], 30, seed=0))
    pool, _ = blobs([0, 1, 2], 20, seed=1)
    before = model.novelty(pool)
    with pytest.raises(ValueError, match=message):
        model.adapt(pool, labeller, budget=5)
    assert np.array_equal(model.novelty(pool), before)


def test_it_imports_no_ray():
    script = (
        "import sys, numpy as np; from couq_dist.deploy.estimator import OpenWorldClassifier;"
        "x = np.random.default_rng(0).normal(size=(60, 8));"
        "OpenWorldClassifier().fit(x, np.arange(60) % 2).adapt(x + 1).predict(x);"
        "assert 'ray' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_saving_and_pickling_keep_everything(field, tmp_path):
    vectors = couq_dist.load_features(field.pool).vectors
    model = OpenWorldClassifier(false_alarm_rate=0.4, random_state=7)
    model.fit(vectors[:150], list(field.truth.values())[:150]).save(tmp_path)
    loaded = OpenWorldClassifier.load(tmp_path)
    assert (loaded.false_alarm_rate, loaded.random_state) == (0.4, 7)
    flags = model.is_novel(vectors).tolist()
    assert [row["is_novel"] for row in couq_dist.predict(field.pool, tmp_path)] == flags
    assert loaded.is_novel(vectors).tolist() == flags

    pickle.loads(pickle.dumps(OpenWorldClassifier.load(field.model))).save(tmp_path)
    for name in ("examples.parquet", "labels.parquet"):
        kept, first = tmp_path / "versions/2" / name, field.model / "versions/1" / name
        assert pd.read_parquet(kept).equals(pd.read_parquet(first))


def test_probabilities_follow_the_classes_as_they_come(blobs):
    model = OpenWorldClassifier().partial_fit(*blobs([10, 9], 40, seed=0))
    model.partial_fit(*blobs([2, 9], 40, seed=1)).adapt(blobs([2, 9, 10, 7], 40, seed=2)[0])
    vectors, truth = blobs([2, 9, 10, 7], 20, seed=3)
    assert model.classes_.tolist()[-4:] == [-2, 2, 9, 10]
    likeliest = model.classes_[model.predict_proba(vectors).argmax(axis=1)]
    assert likeliest.tolist() == model.predict(vectors).tolist()
    assert np.mean(np.where(truth == 7, likeliest < -1, likeliest == truth)) > 0.95


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["Forest", "forest", "Forest", "NA", "?", None, np.nan, "River"], ["Forest", "River"]),
        ([7, 7.0, 3, 2, -1, None, np.nan, pd.NA], [2, 3, 7]),
        ([-1, 1], [-1, 1]),
        ([True, False], [0, 1]),
    ],
)
def test_labels_follow_the_rules_of_files(blobs, labels, classes):
    vectors, _ = blobs(["a", "b"], 40, seed=0)
    labels = pd.Series(labels * (80 // len(labels)), dtype=object)
    model = OpenWorldClassifier().fit(vectors, labels)
    assert model.classes_.tolist() == classes
    model.partial_fit(vectors + 1, labels).adapt(vectors, lambda rows: labels[rows], budget=30)
    assert model.classes_.tolist() == classes


def test_a_doubtful_label_is_a_class_once_confirmed(blobs):
    vectors, labels = blobs(["none", "crack"], 20, seed=0)
    with pytest.raises(ValueError, match=r"literal_labels"):
        OpenWorldClassifier().fit(vectors, labels)
    assert "none" in OpenWorldClassifier(literal_labels=["none"]).fit(vectors, labels).classes_


def test_partial_fit_outranks_guesses_and_corrects_a_label(blobs):
    model = OpenWorldClassifier().fit(*blobs(["a", "b"], 30, seed=0))
    pool, labels = blobs(["a", "b", "c"], 60, seed=1)
    model.adapt(pool, lambda rows: ["b" if name == "c" else name for name in labels[rows]], 3)
    assert set(model.predict(pool[labels == "c"])) == {"b"}
    model.partial_fit(pool[model.queries_], labels[model.queries_])
    model.partial_fit(*blobs(["c"], 4, seed=2))
    assert model.predict(pool).tolist() == labels.tolist()
