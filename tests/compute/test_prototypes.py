import numpy as np
import pytest
from sklearn.preprocessing import normalize

from couq_dist.compute.backend import to_host
from couq_dist.compute.prototypes import WeightedSamples, group_within_classes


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
