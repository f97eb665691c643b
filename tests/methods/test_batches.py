"""`propagation` on real batches, through the estimator: short runs of the `batches` benchmark."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.metrics.pairwise import cosine_similarity

from benchmarks import batches
from benchmarks.calibration import fitted, read
from couq_dist import OpenWorldClassifier
from couq_dist.methods import resolve
from couq_dist.methods.parts.queries import QUERIES
from tests import synthetic


@pytest.fixture(scope="module")
def eurosat(shared_data):
    return read(shared_data, "eurosat")


@pytest.mark.parametrize("mixed", [False, True])
def test_a_new_camera_costs_nothing_without_labels_and_is_learnt_from_a_few(shared_data, mixed):
    office = read(shared_data, "office")
    domains = pq.read_table(shared_data / "office.vit_s16_dino.parquet")["domain"].to_numpy()
    shop, webcam = (office.take(domains == domain) for domain in ("amazon", "webcam"))
    figures = batches.new_camera(shop, webcam, seed=0, mixed=mixed)
    assert figures["gained with a budget of 0"] > -0.02
    assert figures["with 20 labels"] >= figures["regression with 20 random labels"]
    assert figures["false alarms with 20 labels"] < 0.15 < figures["false alarms as fitted"]


@pytest.mark.parametrize("seed", [104, 122])
def test_a_slow_shared_drift_does_not_cost_the_first_classes(eurosat, seed):
    data = eurosat.vectors, np.unique(eurosat.labels, return_inverse=True)[1]
    protocol = {"shared_drift": 0.1, "evaluation": "validation"}
    trial = synthetic.trial(resolve("propagation"), data, 0.0125, seed=seed, **protocol)
    assert trial.run().old_accuracy > 0.85


def test_the_heads_density_gains_on_its_regression_alone(shared_data):
    cifar = read(shared_data, "cifar100")
    labels = np.unique(cifar.labels, return_inverse=True)[1]
    protocol = {"initial_classes": 5, "increment": 3, "evaluation": "validation"}
    trial = synthetic.trial(resolve("propagation"), (cifar.vectors, labels), 0.0125, **protocol)
    accuracy, rows = trial.run().accuracy, trial.stream.test_rows(5)
    trial.learner.head.density_weight = 0
    assert accuracy > np.mean(trial.learner.predict(cifar.vectors[rows]) == labels[rows]) + 0.005


def test_known_novelties_are_those_of_unseen_samples_before_any_merging(shared_data):
    rates = []
    for seed in range(4):
        deck = batches.Deck(read(shared_data, "cifar100"), seed)
        train, test = (deck.deal(dict.fromkeys(deck.classes[:5], 300), True) for _ in range(2))
        learner = resolve("propagation").build(seed)
        learner.fit(train.vectors, np.unique(train.labels, return_inverse=True)[1])
        rates.append(learner.novelty(test.vectors) > np.quantile(learner.known_novelties(), 0.95))
    assert 0.02 < np.mean(rates) < 0.07


def test_an_unmerged_memory_keeps_every_class_past_its_buffer():
    trial = synthetic.trial(resolve("propagation", {"prototypes": False, "buffer": 2}), budget=0.3)
    trial.run()
    assert len(trial.learner.classes) == 6


def test_an_absent_rare_class_gains_no_samples(eurosat):
    deck = batches.Deck(eurosat, seed=0)
    old = [name for name in deck.classes if name != "HerbaceousVegetation"]
    train = deck.deal(dict.fromkeys(old, 60) | {"HerbaceousVegetation": 8})
    classes, labels = np.unique(train.labels, return_inverse=True)
    learner = resolve("propagation").build(seed=0)
    learner.fit(train.vectors, labels)
    for _ in range(5):
        pool = deck.deal(dict.fromkeys(old, 60))
        learner.begin_task(pool.vectors, 10)
        while learner.in_task:
            learner.tell(np.searchsorted(classes, pool.labels[learner.ask()]))
    assert np.sum(classes[learner.memory.labels] == "HerbaceousVegetation") == 8


def test_a_rare_class_is_asked_about(eurosat):
    runs = [batches.rare_class(eurosat, seed, pools=4) for seed in range(3)]
    assert np.mean([run["asked about"] for run in runs]) > 0.7


def test_classes_are_discovered_without_labels_and_cost_the_known_ones_little(eurosat):
    deck = batches.Deck(eurosat, seed=0)
    old, new = deck.classes[:6], ["Residential", "SeaLake"]
    model = fitted(deck.deal(dict.fromkeys(old, 100)))
    known, unknown = (deck.deal(dict.fromkeys(names, 100)) for names in (old, new))
    before = batches.accuracy(model, known)
    model.adapt(deck.deal(dict.fromkeys([*old, *new], 100)).vectors)
    assert adjusted_rand_score(unknown.labels, model.predict(unknown.vectors)) > 0.8
    assert batches.accuracy(model, known) > before - 0.02


def test_a_model_of_one_class_detects_the_others(eurosat):
    deck = batches.Deck(eurosat, seed=0)
    model = fitted(deck.deal({"Highway": 250}))
    test = deck.deal(dict.fromkeys(deck.classes, 100))
    assert roc_auc_score(test.labels != "Highway", model.novelty(test.vectors)) > 0.85


@pytest.mark.parametrize("buffer", [0, 200])
def test_a_class_with_few_exemplars_is_not_discovered_again(buffer):
    method = resolve("propagation", {"buffer": buffer, "new_classes": 2})
    assert min(synthetic.trial(method, budget=0, seed=s).run().accuracy for s in range(6)) > 0.95


def test_a_buffer_of_0_keeps_statistics_in_place_of_exemplars():
    features, labels = synthetic.classes()
    learner = resolve("propagation", {"buffer": 0}).build(seed=0)
    learner.fit(features[:600], labels[:600])
    assert len(learner.memory.labels) == 6 * 13
    assert not np.isclose(cosine_similarity(learner.memory.features, features), 1, atol=1e-3).any()
    assert np.mean(learner.predict(features[600:]) == labels[600:]) > 0.98


@pytest.mark.parametrize("query", QUERIES)
def test_another_strategy_spends_the_budget(query):
    trials = [synthetic.trial(resolve("propagation", own)) for own in ({}, {"query": query})]
    own, other = (trial.run() for trial in trials)
    assert other.labels_used == own.labels_used
    assert other.old_accuracy > 0.95 and other.classes_found >= 2


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_scale_of_the_features_changes_nothing(scale):
    features, labels = synthetic.classes()
    model = OpenWorldClassifier().fit(scale * features[:300], labels[:300])
    assert model.score(scale * features[300:], labels[300:]) > 0.98


def test_a_model_of_few_wide_samples_stays_small():
    features, labels = synthetic.classes(count=4, size=40, width=3000)
    model = OpenWorldClassifier().fit(features[:80], labels[:80])
    model.adapt(features[80:120], labels[80:120].__getitem__, budget=4)
    assert model.score(features[120:], labels[120:]) > 0.95
    assert len(model.model_.to_bytes()) < 6 * features.nbytes


def test_a_drift_that_all_classes_share_is_not_taken_for_a_mark_of_the_new_ones(eurosat):
    data = eurosat.vectors[::2], np.unique(eurosat.labels[::2], return_inverse=True)[1]
    trial = synthetic.trial(resolve("propagation"), data, budget=0.025, shared_drift=0.1)
    assert trial.run().accuracy > 0.88


def test_false_alarms_stay_near_their_rate_over_many_pools(shared_data):
    vectors, labels, _ = read(shared_data, "cifar100")
    test, start, *pools = np.split(
        np.random.default_rng(0).permutation(len(labels))[:23_000], [4000, 5000, 11_000, 17_000]
    )
    model = OpenWorldClassifier().fit(vectors[start], labels[start])
    for rows in pools:
        model.adapt(vectors[rows], labels[rows].__getitem__, 20)
    assert 0.03 < model.is_novel(vectors[test]).mean() < 0.07
