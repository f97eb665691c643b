import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.preprocessing import normalize

from couq_dist.compute.index import nearest_by_index


@pytest.fixture(autouse=True, params=[10, 1000], ids=["by regions", "one region"])
def most_cells(request, monkeypatch):
    monkeypatch.setattr("couq_dist.compute.index._MOST_CELLS_OF_ONE_REGION", request.param)
    monkeypatch.setattr("couq_dist.compute.index._CELLS_AROUND", 8)


def test_nearly_all_true_neighbours_are_found():
    features, _ = make_blobs(15_000, 96, centers=30, cluster_std=8, random_state=0)
    points = normalize(features).astype(np.float32)
    similarities, found = (part[:200] for part in nearest_by_index(points[100:], points, 10))
    products = points[100:300].astype(np.float64) @ points.T
    true = np.argsort(-products, axis=1)[:, :10]
    assert np.mean([np.isin(a, b).mean() for a, b in zip(true, found, strict=True)]) > 0.95
    np.testing.assert_allclose(similarities, np.take_along_axis(products, found, 1), atol=5e-3)


def test_missing_matches_are_marked():
    points = normalize(np.random.default_rng(0).normal(size=(4000, 8))).astype(np.float32)
    similarities, rows = nearest_by_index(points[:5], points, 3000)
    assert np.isfinite(similarities[:, :500]).all() and (similarities[:, -500:] == -np.inf).all()
    assert rows.min() == 0


@pytest.mark.parametrize("distinct", [0, 1000])
def test_thousands_of_copies_find_each_other(distinct):
    points = normalize(np.random.default_rng(0).normal(size=(4000, 32))).astype(np.float32)
    points[distinct:] = points[-1]
    similarities, rows = (part[distinct:] for part in nearest_by_index(points, points, 11))
    np.testing.assert_allclose(similarities, 1, atol=5e-3)
    assert rows.min() >= distinct


def test_a_width_that_is_padded_gives_the_same_similarities():
    points = normalize(np.random.default_rng(0).normal(size=(2000, 21))).astype(np.float32)
    similarities, rows = nearest_by_index(points[:50], points, 5)
    assert (rows[:, 0] == np.arange(50)).all()
    products = np.take_along_axis(points[:50] @ points.T, rows, 1)
    np.testing.assert_allclose(similarities, products, atol=1e-2)
