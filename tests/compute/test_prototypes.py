import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from couq_dist.compute.backend import to_host
from couq_dist.compute.prototypes import WeightedSamples, group_within_classes, sigma_points


@pytest.mark.parametrize("limit", [1, 12, 500])
def test_merging_keeps_each_classes_weight_and_mean(put, limit):
    rng = np.random.default_rng(limit)
    features, weights = normalize(rng.normal(size=(200, 6))), rng.uniform(1, 9, 200)
    labels = rng.choice([-4, 2, 7], 200, p=[0.02, 0.28, 0.7])
    samples = WeightedSamples(put(features), labels, weights)
    merged = samples.merged(group_within_classes(samples, limit, 2, rng))

    assert len(merged.labels) == min(max(limit, 3), 200)
    for label in (-4, 2, 7):
        before, after = labels == label, merged.labels == label
        assert merged.weights[after].sum() == pytest.approx(weights[before].sum())
        total = merged.weights[after] @ to_host(merged.features)[after]
        np.testing.assert_allclose(total, weights[before] @ features[before], atol=1e-3)


@pytest.mark.parametrize("size", [1, 3, 7, 80])
def test_sigma_points_have_each_classes_mean_and_leading_covariance(put, size):
    rng, axes = np.random.default_rng(size), 3
    labels, weights = np.repeat([5, -3], size), rng.integers(2, 5, 2 * size)
    features = rng.normal(size=(2 * size, 10)) * np.linspace(3, 0.2, 10) + labels[:, None]
    samples = WeightedSamples(put(features), labels, weights.astype(float))
    points = sigma_points(samples, samples.residuals(), axes)

    for label in (5, -3):
        repeated = features[labels == label].repeat(weights[labels == label], axis=0)
        own = to_host(points.features)[points.labels == label]
        assert len(own) <= 2 * axes + 1
        assert points.weights[points.labels == label].sum() == pytest.approx(len(repeated))
        np.testing.assert_allclose(own.mean(axis=0), repeated.mean(axis=0), atol=1e-4)
        leading = np.zeros_like(repeated)
        if size > 1:
            pca = PCA(axes).fit(repeated)
            leading = pca.inverse_transform(pca.transform(repeated))
        np.testing.assert_allclose(
            np.cov(own.T, bias=True), np.cov(leading.T, bias=True), atol=1e-3
        )
