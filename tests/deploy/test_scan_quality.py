"""`scan` on real embeddings, in a few batches. `python -m benchmarks scan` gives the rates."""

import numpy as np
import pytest

from benchmarks.scan import Deployment, table
from couq_dist import OpenWorldClassifier


@pytest.fixture(scope="module")
def deployed(shared_data):
    return Deployment(table(shared_data, "eurosat"), seed=7, per_class=150)


def test_uneven_batches_of_known_classes_are_quiet(shared_data):
    mixes = [*np.eye(9)[[2, 3, 6, 7]], *np.random.default_rng(0).dirichlet([0.5] * 9, 4)]
    # One model's batches share the gaps of its reference, and so alert together.
    models = [Deployment(table(shared_data, "eurosat"), seed, per_class=150) for seed in (7, 8, 9)]
    scans = [model.scan(model.draw(600, 0, shares)) for model in models for shares in mixes]
    assert np.mean([found.verdict != "nothing_new" for found in scans]) <= 1 / 8
    assert 0.03 <= np.mean([found.is_novel for found in scans]) <= 0.07


def test_two_percent_of_a_new_class_are_found_and_grouped(deployed):
    found = deployed.scan(deployed.draw(1000, 0.02))
    assert found.verdict == "new_class"
    ids = np.array(found.groups[0].ids)
    assert (ids < 20).sum() >= max(10, 0.7 * len(ids))


def test_a_new_class_alone_is_no_shift(deployed):
    assert deployed.scan(deployed.draw(300, 1)).verdict == "new_class"


@pytest.mark.parametrize(("name", "unknown", "least"), [("eurosat", 3, 0.9), ("cifar100", 6, 0.55)])
def test_the_batch_shows_far_more_new_samples_than_each_alone(shared_data, name, unknown, least):
    deployed = Deployment(table(shared_data, name), 0, unknown, per_class=150)
    rows = deployed.draw(2000, 0.3)
    flags, alone = (
        deployed.scan(rows).is_novel,
        deployed.classifier.is_novel(deployed.data.vectors[rows]),
    )
    assert flags[:600].mean() >= max(least, alone[:600].mean() + 0.1)
    assert 0.025 <= flags[600:].mean() <= 0.075


@pytest.mark.parametrize("source", ["amazon", "webcam"])
def test_another_camera_is_a_shift(shared_data, source):
    vectors, labels, columns = table(shared_data, "office")
    is_source = columns["domain"] == source
    classifier = OpenWorldClassifier().fit(vectors[is_source], labels[is_source])
    assert classifier.scan(vectors[~is_source]).verdict == "shift"


@pytest.mark.parametrize("is_named", [True, False])
def test_unseen_tracks_of_known_signs_are_quiet(shared_data, is_named):
    vectors, labels, columns = table(shared_data, "signs")
    train, tracks = columns["split"] == "train", columns["track"]
    classifier = OpenWorldClassifier()
    classifier.fit(vectors[train], labels[train], tracks[train] if is_named else None)
    found = classifier.scan(vectors[~train])
    assert found.verdict == "nothing_new"
    assert found.is_novel.mean() <= 0.15  # of about 190 scenes, so it varies
