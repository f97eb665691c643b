import numpy as np
import pytest
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from couq_dist.compute.backend import to_host
from couq_dist.compute.graph import Graph
from couq_dist.compute.neighbours import nearest


@pytest.mark.parametrize("large_from", [10, 1000])
def test_diffusion_converges_to_the_closed_form(put, large_from, monkeypatch):
    monkeypatch.setattr("couq_dist.compute.index._LARGE", large_from)
    monkeypatch.setattr("couq_dist.compute.index.nearest_by_index", nearest)  # which is exact
    monkeypatch.setattr("couq_dist.compute.graph._MOST_VALUES", 160)  # two columns, then one
    rng = np.random.default_rng(0)
    points, values = normalize(rng.normal(size=(80, 5)) + 1), rng.random((80, 3))
    chosen = kneighbors_graph(points, 6).toarray() * (points @ points.T) ** 3
    chosen[:20] = 0  # the first rows are only linked to
    edges = chosen + chosen.T
    walk = edges / np.maximum(edges.sum(axis=1, keepdims=True), 1e-12)
    graph = Graph(put(points), first=20, k=6)

    np.testing.assert_allclose(to_host(graph.average(put(values))), walk @ values, atol=1e-5)
    expected = np.linalg.solve(np.eye(80) - 0.8 * walk, 0.2 * values)
    np.testing.assert_allclose(to_host(graph.diffuse(put(values), 0.8, 80)), expected, atol=1e-4)
