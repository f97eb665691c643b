import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.preprocessing import normalize

from couq_dist.compute import cells
from couq_dist.compute.cells import nearest_in_cells


@pytest.mark.parametrize("most_centres", [2500, 30], ids=["one level", "two levels"])
def test_nearly_all_true_neighbours_are_found(most_centres, monkeypatch):
    monkeypatch.setattr(cells, "_MOST_CENTRES_SCANNED", most_centres)
    features, _ = make_blobs(15_000, 24, centers=30, cluster_std=3, random_state=0)
    points = normalize(features).astype(np.float32)
    similarities, found = (part[:200] for part in nearest_in_cells(points[100:], points, 10))
    products = points[100:300].astype(np.float64) @ points.T
    true = np.argsort(-products, axis=1)[:, :10]
    assert np.mean([np.isin(a, b).mean() for a, b in zip(true, found, strict=True)]) > 0.97
    np.testing.assert_allclose(similarities, np.take_along_axis(products, found, 1), atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_the_search_is_exact_when_every_cell_is_probed(seed):
    rng = np.random.default_rng(seed)
    count, k = int(2 ** rng.uniform(0, 10.9)), rng.integers(1, 102)
    queries, references = (normalize(rng.normal(size=(n, 5))) for n in (50, count))
    similarities, _ = nearest_in_cells(queries, references, k)
    missing = np.full((50, k), -np.inf)
    expected = -np.sort(-np.hstack([queries @ references.T, missing]), axis=1)[:, :k]
    np.testing.assert_allclose(similarities, expected)


def test_thousands_of_copies_build_no_square_matrix():
    points = normalize(np.random.default_rng(0).normal(size=(12_000, 8))).astype(np.float32)
    points[1000:] = points[0]
    tracemalloc.start()
    similarities, rows = nearest_in_cells(points, points, 11)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 11_000**2 / 8
    np.testing.assert_allclose(similarities[1000:], 1, atol=1e-5)
    assert all(len(set(row)) == 11 for row in rows.tolist())
