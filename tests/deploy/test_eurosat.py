"""Accuracy and calibration on real embeddings, against scikit-learn's nearest neighbour."""

import numpy as np
import pytest

from benchmarks.deploy import measure
from couq_dist.data.loading import load_features


@pytest.fixture(scope="module")
def measured(shared_data):
    features = load_features(shared_data / "eurosat.vit_s16_dino.parquet")
    return measure(features.vectors, np.array(features.labels), seed=0)


def test_forty_labels_teach_four_new_classes(measured):
    assert measured["accuracy"] >= 0.94


@pytest.mark.parametrize("when", ["before", "after"])
def test_is_novel_keeps_its_rate_and_catches_as_much_as_a_nearest_neighbour(measured, when):
    assert 0.03 <= measured[when]["false alarms"] <= 0.07
    assert measured[when]["caught"] >= measured[when]["peer"]


def test_thirty_frames_of_each_scene_spoil_neither_accuracy_nor_the_rate(shared_data):
    features = load_features(shared_data / "eurosat.vit_s16_dino.parquet")
    measured = measure(features.vectors, np.array(features.labels), seed=0, frames=30)
    assert measured["accuracy"] >= 0.88
    assert max(measured[when]["false alarms"] for when in ("before", "after")) <= 0.12
