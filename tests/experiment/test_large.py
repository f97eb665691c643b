"""What is done in parts for large data gives what the whole gives."""

import numpy as np
import pytest

from couq_dist.methods.parts.prototype_memory import PrototypeMemory
from couq_dist.methods.parts.space import Space
from tests.synthetic import cheap, classes, flat, trial


@pytest.mark.parametrize("method", ["propagation", "dfm", "random"])
def test_testing_in_parts_changes_no_measure(method, monkeypatch):
    def tasks():
        made = trial(cheap(method), drift=0.3, shared_drift=0.3)
        made.run()
        return [flat(task) | {"seconds": 0} for task in made.tasks], made

    whole, _ = tasks()
    monkeypatch.setattr("couq_dist.experiment.stream._MOST_TEST_VALUES", 24 * 25)
    parted, made = tasks()
    assert parted == whole
    sizes = [len(part) for _, part in made.stream.test_parts(made.features, 2)]
    assert max(sizes) <= 25 and sum(sizes) == 180


def test_a_memory_that_absorbs_in_parts_keeps_each_class_its_weight_and_mean(monkeypatch):
    monkeypatch.setattr("couq_dist.methods.parts.prototype_memory._MOST_VALUES", 24 * 130)
    features, labels = classes()
    features, labels = features[np.argsort(labels)], np.sort(labels)
    memory = PrototypeMemory(60, merges=True)
    memory.absorb_labelled(features, labels, Space(), np.random.default_rng(0))
    assert len(memory.labels) <= 60
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    for label in range(6):
        own = memory.labels == label
        assert memory.weights[own].sum() == 150
        mean = np.average(memory.features[own], axis=0, weights=memory.weights[own])
        np.testing.assert_allclose(mean, unit[labels == label].mean(axis=0), atol=1e-5)
