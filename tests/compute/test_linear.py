import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from couq_dist.compute.backend import to_host
from couq_dist.compute.linear import (
    balanced_weights,
    fit_linear_layer,
    leading_span,
    normalise,
    thin_whitening,
    whitening,
)


def test_the_linear_layer_converges_to_logistic_regression(put):
    features, labels = make_blobs([80, 20, 5], 10, cluster_std=6, random_state=0)
    weights = balanced_weights(labels)
    layer = fit_linear_layer(put(features), labels, weights, steps=300, decay=1e-2)
    inputs = normalize(features - weights @ features)
    model = LogisticRegression(C=100, fit_intercept=False, tol=1e-8).fit(inputs, labels, weights)
    np.testing.assert_allclose(
        to_host(layer.logits(put(features))), model.decision_function(inputs), atol=1e-2
    )


def test_whitening_inverts_the_shrunk_covariance(put):
    covariance = np.cov(np.random.default_rng(0).normal(size=(9, 30)) * np.arange(1, 10)[:, None])
    shrunk = 2 * covariance / covariance.diagonal().mean() + np.eye(9)
    whitener = to_host(whitening(put(covariance), strength=2))
    np.testing.assert_allclose(whitener.T @ shrunk @ whitener, np.eye(9), atol=1e-4)


@pytest.mark.parametrize("rows", [1, 4])
def test_thin_whitening_inverts_the_same_covariance(put, rows):
    residuals = np.random.default_rng(0).normal(size=(rows, 12)).repeat(2, axis=0)
    covariance = residuals.T @ residuals
    shrunk = 2 * covariance / covariance.diagonal().mean() + np.eye(12)
    factor = to_host(thin_whitening(put(residuals), strength=2))
    whitener = np.eye(12) - factor.T @ factor
    np.testing.assert_allclose(whitener.T @ shrunk @ whitener, np.eye(12), atol=1e-4)


def test_rows_of_any_scale_get_length_one(put):
    rows = np.random.default_rng(0).normal(size=(7, 50))
    scales = np.array([1e-30, 1e-12, 1, 1e18, 1e20, 1e37, 0])[:, None]
    expected = normalize(rows) * (scales > 0)
    np.testing.assert_allclose(to_host(normalise(put(rows * scales))), expected, atol=1e-6)


def test_the_leading_span_holds_nearly_what_the_principal_axes_do(put):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 80)) / np.arange(1, 81) ** 0.7 @ rng.normal(size=(80, 80))
    span = to_host(leading_span(put(rows), 20))
    np.testing.assert_allclose(span.T @ span, np.eye(20), atol=1e-5)
    assert np.sum((rows @ span) ** 2) > 0.98 * np.sum(np.linalg.svdvals(rows)[:20] ** 2)
