"""Groups, thresholds and probabilities: on real embeddings, and against known answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from benchmarks import calibration as real
from couq_dist import OpenWorldClassifier
from couq_dist.deploy import reference
from couq_dist.deploy.groups import UNNAMED, assign_folds, find_groups
from couq_dist.deploy.probabilities import class_shares, fit_logits, logits
from couq_dist.methods.propagation import Propagation


@pytest.fixture(scope="module")
def signs(shared_data):
    return real.read(shared_data, "signs")


@pytest.fixture(scope="module")
def eurosat(shared_data):
    return real.read(shared_data, "eurosat")


def test_the_false_alarm_rate_holds_on_unseen_video(signs):
    rates = real.on_video(signs, seed=0)
    assert 0.02 <= rates["no hint"] <= 0.1 and rates["no hint, adapted"] <= 0.1
    assert 0.03 <= rates["tracks named"] <= 0.07


@pytest.mark.parametrize("seed", range(3))
def test_the_false_alarm_rate_holds_from_500_independent_samples(eurosat, seed):
    assert 0.03 <= real.on_independent(eurosat, 500, seed)["fitted"] <= 0.07


def test_confidence_is_calibrated_also_after_adapting(eurosat):
    figures = real.confidence(eurosat.take(slice(None, None, 3)), seed=0, peer=False)
    assert max(figures[f"{when}: calibration error"] for when in ("fitted", "adapted")) <= 0.02


def test_most_frames_share_a_group_and_independent_images_hardly_do(signs, eurosat):
    frames = signs.take(signs.tracks.astype(bool))
    groups = find_groups(frames.vectors, np.unique(frames.labels, return_inverse=True)[1])
    is_same_track = frames.tracks[:, None] == frames.tracks
    assert np.mean((groups[:, None] == groups)[is_same_track]) > 0.6
    images = eurosat.take(slice(None, None, 10))
    groups = find_groups(images.vectors, np.unique(images.labels, return_inverse=True)[1])
    # Pictures of open water are nearly the same picture.
    assert np.mean(np.bincount(groups)[groups][images.labels != "SeaLake"] > 1) < 0.05


def test_named_groups_stay_as_named_and_take_in_their_unnamed_copies(blobs):
    vectors, _ = blobs(["a"], 60, seed=0)
    named = np.concatenate([np.arange(60) // 3, np.full(60, UNNAMED)])
    groups = find_groups(np.tile(vectors, (2, 1)), np.zeros(120, np.int64), named)
    assert groups[:60].tolist() == named[:60].tolist()
    assert set(groups[60:]) <= set(groups[:60])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 30), min_size=1, max_size=100), st.integers(2, 6))
def test_folds_keep_groups_whole_and_spread_each_class(groups, count):
    groups = np.array(groups)
    codes = groups % 3
    folds = assign_folds(groups, codes, count, np.random.default_rng(0))
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    for code in set(codes):
        assert len(set(folds[codes == code])) == min(count, len(set(groups[codes == code])))


@pytest.mark.parametrize(("temperature", "knee"), [(0.3, 20), (0.05, 0.3)])
def test_probabilities_that_made_the_labels_are_found_again(temperature, knee):
    rng = np.random.default_rng(0)
    outputs = rng.normal(size=(5000, 8))
    truth = softmax(logits(outputs, temperature, knee), axis=1)
    labels = rng.multinomial(1, truth).argmax(axis=1)
    found = softmax(logits(outputs, *fit_logits(outputs, labels)), axis=1)
    assert np.abs(found - truth).max(axis=1).mean() < 0.02


def test_a_few_right_answers_do_not_make_a_model_certain():
    outputs = np.tile(np.eye(2), (4, 1))
    found = softmax(logits(outputs, *fit_logits(outputs, outputs.argmax(axis=1))), axis=1)
    assert found.max() == pytest.approx(8 / 9, abs=0.01)


def test_a_rare_class_is_not_counted_by_its_predictions():
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) + 3 * (np.arange(20_000) < 200)
    probabilities = softmax(-((values[:, None] - [0, 3]) ** 2) / 2, axis=1)
    assert probabilities.argmax(axis=1).mean() > 0.05
    assert class_shares(probabilities)[1] == pytest.approx(0.01, abs=0.003)


def test_loading_and_predicting_fit_nothing(blobs, tmp_path, monkeypatch):
    vectors, labels = blobs(["a", "b"], 50, seed=0)
    model = OpenWorldClassifier().fit(vectors, labels)
    model.save(tmp_path)
    monkeypatch.setattr(Propagation, "fit", None)
    monkeypatch.setattr("couq_dist.methods.parts.kernel_head.Ridge", None)
    loaded = OpenWorldClassifier.load(tmp_path)
    np.testing.assert_array_equal(loaded.predict_proba(vectors), model.predict_proba(vectors))
    np.testing.assert_array_equal(loaded.is_novel(vectors), model.is_novel(vectors))


def test_a_model_keeps_a_bounded_number_of_samples_and_all_of_a_small_class(blobs, monkeypatch):
    monkeypatch.setattr(reference, "MOST_GIVEN", 100)
    monkeypatch.setattr(reference, "MOST_PSEUDO", 30)
    model = OpenWorldClassifier().fit(*blobs(["a", "b"], 200, seed=0))
    model.partial_fit(*blobs(["c"], 10, seed=1))
    pool, labels = blobs(["a", "b", "d"], 100, seed=2)
    kept = model.adapt(pool, labels.__getitem__, budget=6).model_.reference
    assert (kept.is_given.sum(), (~kept.is_given).sum()) == (100, 30)
    assert np.sum(kept.codes == 2) == 10


@pytest.mark.parametrize("group", [lambda name: "one video", lambda name: f"video of {name}"])
def test_classes_of_one_named_group_still_calibrate_the_alarm(blobs, group, caplog):
    vectors, labels = blobs(["a", "b"], 100, seed=0)
    model = OpenWorldClassifier().fit(vectors, labels, groups=[*map(group, labels)])
    assert "single named group" in caplog.text
    pool, labels = blobs(["a", "b", "c"], 200, seed=1)
    is_novel = model.is_novel(pool)
    assert is_novel[labels == "c"].all() and is_novel[labels != "c"].mean() < 0.12


def test_a_class_learnt_from_few_labels_is_not_overconfident(shared_data):
    data = real.read(shared_data, "cifar100")
    start, pool = real.start_and_pool(data.take(slice(None, None, 2)), seed=2)
    model, test = real.fitted(start, pool), data.take(slice(1, None, 2))
    probabilities, predicted = model.predict_proba(test.vectors), model.predict(test.vectors)
    assert (model.classes_[probabilities.argmax(axis=1)] == predicted).all()
    assert real.judged(model, test)[0] <= 0.02
