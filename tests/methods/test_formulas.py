"""Each method's score against its definition, written plainly."""

import numpy as np
import pytest
import scipy.stats
import torch
from scipy.spatial.distance import cdist

from couq_dist.methods import uncertainty
from couq_dist.methods.parts import mixmatch
from couq_dist.methods.parts.perceptron import balanced_batches
from tests import synthetic


def plain_errors(features, subspaces):
    centred = [(features.astype(np.float64) - mean, basis) for mean, basis in subspaces.listed()]
    return np.stack([np.linalg.norm(u - u @ v.T @ v, axis=1) for u, v in centred], axis=1)


@pytest.mark.parametrize("name", ["couq", "couq_unsupervised", "incdfm", "dfm"])
def test_the_score_is_the_papers_ratio(name):
    trial = synthetic.trial(synthetic.cheap(name))
    trial.run()
    learner, features = trial.learner, trial.features
    expected = plain_errors(features, learner.models.old).min(axis=1)
    if name != "dfm":
        mapped = 0 if name == "incdfm" else learner.map(features)
        expected /= plain_errors(features, learner.models.new)[np.arange(len(features)), mapped]
    np.testing.assert_allclose(learner.task_score(features), expected, rtol=1e-3)


def test_mahalanobis_is_the_distance_under_the_shrunk_covariance_within_classes():
    features, labels = synthetic.classes()
    learner = synthetic.cheap("dfm", score="mahalanobis").build(seed=0)
    learner.fit(features, labels)
    within = np.mean([np.cov(features[labels == label].T) for label in range(6)], axis=0)
    precision = np.linalg.inv(10 * within / within.diagonal().mean() + np.eye(24))
    means = learner.models.settled.means @ np.linalg.inv(learner.models.whitener)
    expected = cdist(features, means, "mahalanobis", VI=precision).min(axis=1)
    np.testing.assert_allclose(learner.models.known_error(features), expected, rtol=1e-3)


def test_the_uncertainty_measures():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(5), 30)
    first, second = -np.sort(-probabilities, axis=1)[:, :2].T
    expected = {
        "entropy": scipy.stats.entropy(probabilities, base=5, axis=1),
        "margin": 1 - (first - second),
        "softmax": 1 - first,
    }
    for name, measure in uncertainty.MEASURES.items():
        np.testing.assert_allclose(measure(probabilities), expected[name], atol=1e-8)


def test_the_triplet_loss_takes_the_hardest_pair():
    outputs, labels = np.random.default_rng(0).normal(size=(12, 4)), np.arange(12) % 3
    losses = [
        max(0, row[labels == label].max() - row[labels != label].min() + 1)
        for row, label in zip(2 * cdist(outputs, outputs, "cosine"), labels, strict=True)
    ]
    found = mixmatch.batch_hard_triplet(torch.tensor(outputs), torch.tensor(labels), margin=1)
    assert float(found) == pytest.approx(np.mean(losses))


def test_every_batch_is_balanced():
    labels = np.repeat([5, 0, 9, 3], [1, 10, 100, 1000])
    for batch in balanced_batches(labels, 20, np.random.default_rng(0)):
        assert np.unique(labels[batch], return_counts=True)[1].tolist() == [16] * 4
