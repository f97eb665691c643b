import subprocess
import sys

import numpy as np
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
