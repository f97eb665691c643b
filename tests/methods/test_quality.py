"""Floors on real embeddings, a few points under the documented figures, to catch a regression."""

from functools import cache

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from benchmarks.calibration import read
from couq_dist import Source, load_features
from couq_dist.methods import resolve
from couq_dist.methods.parts.labels import SKIP
from couq_dist.methods.parts.thresholds import threshold
from tests import synthetic


@cache
def table(path):
    features = load_features(Source.of(path))
    return features.vectors, features.samples.encode()[0]


@pytest.mark.parametrize(
    ("name", "options", "auroc", "accuracy"),
    [
        ("propagation", {}, 0.99, 0.92),
        ("couq", {"head": "kernel"}, 0.94, 0.8),
        ("couq_unsupervised", {"head": "kernel"}, 0.93, 0.75),
        ("incdfm", {}, 0.9, None),
    ],
)
def test_eurosat(shared_data, name, options, auroc, accuracy):
    data = table(shared_data / "eurosat.vit_s16_dino.parquet")
    trials = [synthetic.trial(resolve(name, options), data, 0.0125, seed=seed) for seed in (0, 1)]
    summaries = [trial.run() for trial in trials]
    assert np.mean([summary.auroc for summary in summaries]) > auroc
    assert accuracy is None or np.mean([summary.accuracy for summary in summaries]) > accuracy


def test_propagation_groups_without_a_budget_and_names_the_groups_later():
    features, labels = synthetic.classes(count=5, size=300)
    start = (labels < 3) & (np.arange(len(labels)) % 2 == 0)
    learner = resolve("propagation").build(seed=0)
    learner.fit(features[start], labels[start])
    for budget, classes in ((0, [-3, -2, 0, 1, 2]), (6, [0, 1, 2, 3, 4])):
        learner.begin_task(features[~start], budget)
        while learner.in_task:
            learner.tell(labels[~start][learner.ask()])
        assert learner.classes.tolist() == classes
        assert adjusted_rand_score(labels, learner.predict(features)) > 0.98


def test_propagation_finds_no_group_in_a_pool_of_known_classes():
    features, labels = synthetic.classes(size=300)
    learner = resolve("propagation").build(seed=0)
    learner.fit(features[:900], labels[:900])
    learner.begin_task(features[900:], 0)
    learner.tell(learner.ask())
    assert learner.classes.tolist() == list(range(6))


def test_a_class_that_no_answer_named_still_looks_unknown():
    features, labels = synthetic.classes(count=4, size=400)
    start, pool, test = np.split(np.arange(1600), [600, 1200])
    start = start[labels[start] < 3]
    learner = resolve("propagation").build(seed=0)
    learner.fit(features[start], labels[start])
    learner.begin_task(features[pool], 4)
    while learner.in_task:
        learner.tell(np.full(len(learner.ask()), SKIP))
    flagged = learner.novelty(features[test]) > threshold(learner.known_novelties(), 0.05)
    assert flagged[labels[test] == 3].mean() > 0.95


@pytest.mark.parametrize("name", ["propagation", "dfm"])
def test_repeated_samples_leave_the_false_alarm_rate_alone(shared_data, name):
    features, labels = table(shared_data / "eurosat.vit_s16_dino.parquet")
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels < 3))
    start, pool, test = np.split(rows, [900, 1500])
    learner = resolve(name).build(seed=0)
    learner.fit(features[np.tile(start, 3)], labels[np.tile(start, 3)])
    for _ in range(3):
        flagged = learner.novelty(features[test]) > threshold(learner.known_novelties(), 0.05)
        assert 0.02 < flagged.mean() < 0.085
        learner.begin_task(features[pool], 10)
        while learner.in_task:
            learner.tell(labels[pool][learner.ask()])


@pytest.mark.parametrize("size", [1, 3])
def test_too_few_samples_to_calibrate_do_not_make_everything_novel(size, caplog):
    features, labels = synthetic.classes()
    start = np.concatenate([np.flatnonzero(labels == label)[:size] for label in range(6)])
    learner = resolve("propagation").build(seed=0)
    learner.fit(features[start], labels[start])
    assert np.mean(learner.novelty(features) > threshold(learner.known_novelties(), 0.05)) < 0.4
    assert "too few for a false-alarm rate" in caplog.text


def test_a_pool_of_only_new_classes_is_not_learnt_as_old_ones(shared_data):
    features, labels = table(shared_data / "eurosat.vit_s16_dino.parquet")
    start, pool, test = np.split(np.random.default_rng(0).permutation(27_000)[:9000], 3)
    start, pool, test = start[labels[start] < 6], pool[labels[pool] >= 6], test[labels[test] >= 6]
    learner = resolve("propagation").build(seed=0)
    learner.fit(features[start], labels[start])

    def caught():
        return np.mean(learner.novelty(features[test]) > threshold(learner.known_novelties(), 0.05))

    before = caught()
    learner.begin_task(features[pool], 2)
    while learner.in_task:
        learner.tell(np.full(len(learner.ask()), SKIP))
    assert caught() > 0.85 * before > 0.5


def test_the_total_output_finds_the_most_novel_samples_that_the_best_one_misses(shared_data):
    features, labels = table(shared_data / "cifar100.vit_s16_dino.parquet")
    start, test = np.split(np.random.default_rng(0).permutation(len(labels))[:6000], [2000])
    start, areas = start[labels[start] < 15], {}
    for score in ("total", "distance"):
        learner = resolve("propagation", {"novelty_score": score}).build(seed=0)
        learner.fit(features[start], labels[start])
        novelty = learner.novelty(features[test])
        areas[score] = roc_auc_score(labels[test] >= 15, novelty, max_fpr=0.05)
    assert areas["total"] > areas["distance"] + 0.02


def test_a_class_of_five_labels_is_found_beside_large_ones(shared_data):
    vectors, labels, _ = read(shared_data, "eurosat")
    codes = np.unique(labels, return_inverse=True)[1]
    rows, recalls = np.random.default_rng(0).permutation(len(codes)), []
    for scarce in range(0, 10, 2):
        train = np.hstack([rows[codes[rows] == c][: 5 if c == scarce else 100] for c in range(10)])
        learner, test = resolve("propagation").build(0), rows[-3000:]
        learner.fit(vectors[train], codes[train])
        is_found = learner.predict(vectors[test]) == scarce
        recalls.append(is_found[codes[test] == scarce].mean())
        assert is_found[codes[test] != scarce].mean() < 0.007
    assert np.mean(recalls) > 0.5


@pytest.mark.parametrize("count", [1, 3])
def test_propagation_counts_the_new_classes_within_one(shared_data, count):
    features, labels = table(shared_data / "eurosat.vit_s16_dino.parquet")
    start, pool = np.split(np.random.default_rng(0).permutation(27_000)[:3000], 2)
    start, found = start[labels[start] < 6], []
    for new in np.array([np.roll([6, 7, 8, 9], turn)[:count] for turn in range(4)]):
        learner = resolve("propagation").build(seed=0)
        learner.fit(features[start], labels[start])
        learner.begin_task(features[pool[(labels[pool] < 6) | np.isin(labels[pool], new)]], 0)
        learner.tell(learner.ask())
        found.append(len(learner.classes) - 6)
    assert count in found and np.abs(np.array(found) - count).max() <= 1
