import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize

from couq_dist.compute.backend import to_host
from couq_dist.compute.ridge import Ridge, kernel


def test_with_every_sample_as_a_centre_it_is_scikit_learns_kernel_ridge(put):
    rng = np.random.default_rng(0)
    points, queries = (normalize(rng.normal(size=(count, 20))) for count in (60, 9))
    targets, weights = rng.random((60, 2)), rng.uniform(0.5, 2, 60)
    between = kernel(put(points), put(points), sharpness=2)
    ridge = Ridge(between, 0.1)
    # The first fit has centres at samples that it has not seen, which must change nothing.
    for start, end in ((0, 40), (40, 60)):
        ridge.add(between[start:end, :], put(targets[start:end]), put(weights[start:end]))
        outputs = kernel(put(queries), put(points), 2) @ ridge.solve()
        model = KernelRidge(alpha=0.1, kernel="rbf", gamma=1)
        model.fit(points[:end], targets[:end], weights[:end])
        np.testing.assert_allclose(to_host(outputs), model.predict(queries), atol=2e-3)
