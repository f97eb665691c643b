import numpy as np
import pytest

from couq_dist.compute.backend import to_host
from couq_dist.compute.neighbours import nearest


@pytest.mark.parametrize("count", [1, 7, 161, 1000, 9001])
@pytest.mark.parametrize("k", [1, 10])
def test_nearest_matches_a_full_sort(put, count, k):
    rng = np.random.default_rng(count)
    queries, references = rng.normal(size=(300, 6)), rng.normal(size=(count, 6))
    products = queries @ references.T
    similarities, rows = map(to_host, nearest(put(queries), put(references), k))
    np.testing.assert_allclose(similarities, -np.sort(-products, axis=1)[:, :k], atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(products, rows, 1), similarities, atol=1e-4)
    assert all(len(set(row)) == len(row) for row in rows.tolist())
