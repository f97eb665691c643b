import numpy as np
import pytest
from sklearn.decomposition import PCA

from couq_dist.compute.backend import resolve_device, to_host
from couq_dist.compute.fitter import Fitter
from couq_dist.compute.subspaces import fit_subspace, reconstruction_errors
from couq_dist.errors import UserError


def cloud(rng, count, width, offset=0.0):
    scales = rng.permutation(np.arange(1, width + 1) ** -0.5)
    return (rng.normal(size=(count, width)) * scales + rng.normal(size=width) + offset).astype("f")


def reference_errors(group, variance, samples):
    pca = PCA(variance, svd_solver="full").fit(group.astype(np.float64))
    return np.linalg.norm(samples - pca.inverse_transform(pca.transform(samples)), axis=1)


@pytest.mark.parametrize("variance", [0.4, 0.9])
@pytest.mark.parametrize("count", [30, 200], ids=["gram", "covariance"])
@pytest.mark.parametrize("offset", [0, 300], ids=["centred", "far from the origin"])
def test_errors_match_scikit_learn_in_float64(put, variance, count, offset):
    rng = np.random.default_rng(count)
    clouds = [cloud(rng, count + 2, 48, offset) for _ in range(70)]  # more than one product
    groups, samples = [c[2:] for c in clouds], np.concatenate([c[:2] for c in clouds])
    subspaces = Fitter().subspaces([put(group) for group in groups], variance)
    expected = np.stack([reference_errors(group, variance, samples) for group in groups], axis=1)

    np.testing.assert_allclose(
        to_host(reconstruction_errors(put(samples), subspaces)), expected, rtol=1e-3
    )
    nearest = reconstruction_errors(put(samples), subspaces, nearest_only=True)
    np.testing.assert_allclose(to_host(nearest), expected.min(axis=1), rtol=1e-3)


@pytest.mark.parametrize("count", [1, 2, 3, 5])
@pytest.mark.parametrize("identical", [False, True])
def test_a_tiny_class_gives_positive_errors_that_still_rank(put, count, identical):
    rng = np.random.default_rng(0)
    group = cloud(rng, count, 16)
    group = group[[0] * count] if identical else group
    subspaces = [fit_subspace(put(group), 0.99)]
    own = to_host(reconstruction_errors(put(group), subspaces))
    far = to_host(reconstruction_errors(put(cloud(rng, 9, 16, offset=5)), subspaces))
    assert 0 < own.min() <= own.max() < far.min() < np.inf


def test_no_samples_give_no_errors(put):
    subspace = fit_subspace(put(np.eye(4)), 0.4)
    assert reconstruction_errors(put(np.zeros((0, 4))), [subspace]).shape == (0, 1)


def test_cuml_fits_the_same_models():
    if resolve_device("auto") != "cuda":
        pytest.skip("needs a GPU and CuPy")
    pytest.importorskip("cuml")
    import cupy

    rng = np.random.default_rng(0)
    groups = [cupy.asarray(cloud(rng, count, 32, 9 * count)) for count in (1, 20, 200)]
    samples = cupy.concatenate(groups[1:])
    ours, theirs = (
        to_host(reconstruction_errors(samples, Fitter(library).subspaces(groups, 0.4)))
        for library in ("native", "cuml")
    )
    np.testing.assert_allclose(theirs, ours, rtol=1e-2)
    assigned = Fitter("cuml").kmeans(samples, [2], seed=0)[0].assign(samples)
    assert sorted(np.bincount(assigned)) == [20, 200]


def test_features_whose_squares_overflow_are_refused(put):
    with pytest.raises(UserError, match="Divide them by a constant"):
        fit_subspace(put(1e20 * np.eye(4)), 0.9)
