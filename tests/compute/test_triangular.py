import numpy as np
import pytest
from scipy.linalg import solve_triangular

from couq_dist.compute.backend import to_host
from couq_dist.compute.triangular import invert_upper, times_upper


@pytest.mark.parametrize("width", [1, 95, 97, 193, 389])
def test_the_product_and_the_inverse_are_those_of_float64(put, width):
    rng = np.random.default_rng(width)
    upper = np.triu(rng.normal(size=(width, width))) / width**0.5 + 4 * np.eye(width)
    rows = rng.normal(size=(7, width))
    np.testing.assert_allclose(to_host(times_upper(put(rows), put(upper))), rows @ upper, atol=1e-4)
    inverse = solve_triangular(upper, np.eye(width))
    np.testing.assert_allclose(to_host(invert_upper(put(upper))), inverse, atol=1e-6)
