"""Near copies, on made-up scenes."""

import numpy as np
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from couq_dist.deploy.copies import distinct_examples, distinct_pool
from couq_dist.deploy.estimator import OpenWorldClassifier


def filmed(scenes, frames, seed=0):
    """Shuffled frames, and each one's scene."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.repeat(np.arange(len(scenes)), frames))
    noise = rng.normal(scale=0.04, size=(len(rows), scenes.shape[1]))
    return (scenes[rows] + noise).astype(np.float32), rows


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_those_of_single_linkage(seed):
    rng = np.random.default_rng(seed)
    pool, _ = filmed(rng.normal(size=(80, 32)), rng.integers(1, 8, 80), seed)
    pool = np.repeat(pool, rng.integers(1, 12), axis=0)  # exact copies can fill a row's links
    kept, places = distinct_pool(pool, 0.02)
    linkage = AgglomerativeClustering(
        None, metric="cosine", linkage="single", distance_threshold=0.02
    )
    assert adjusted_rand_score(linkage.fit_predict(pool), places) == 1
    assert places[kept].tolist() == list(range(80))


def test_a_long_clip_keeps_its_share_of_a_class(blobs):
    frames, scenes = filmed(blobs(["a"], 36, seed=0)[0], [300] + [20] * 35)
    kept, _ = distinct_examples(frames, np.zeros(1000, np.int64))
    assert np.bincount(scenes[kept]).tolist() == [15] + [1] * 35


def test_classes_that_are_dense_in_few_dimensions_stay_nearly_whole():
    rng, labels = np.random.default_rng(0), np.arange(900) % 3
    vectors = 5 * np.eye(3)[labels] + rng.normal(size=(900, 3))
    kept, radius = distinct_examples(vectors, labels)
    assert min(len(kept), len(distinct_pool(vectors, radius)[0])) > 800


@pytest.mark.parametrize("method", ["propagation", "couq", "dfm", "random"])
def test_frames_leave_the_false_alarm_rate_alone(blobs, method):
    scenes, labels = blobs(["a", "b", "c"], 200, seed=0)
    frames, rows = filmed(scenes, 5)
    settings = {"head": "kernel"} if method in ("couq", "random") else {}
    model = OpenWorldClassifier(method, settings=settings).fit(frames, labels[rows])
    unseen, _ = filmed(blobs(["a", "b", "c"], 500, seed=1)[0], 1)
    assert 0.01 < model.is_novel(unseen).mean() < 0.1


def test_a_scene_is_asked_about_once_and_its_answer_reaches_other_scenes(blobs):
    model = OpenWorldClassifier().fit(*blobs([0, 1, 2], 60, seed=0))
    scenes, labels = blobs([0, 1, 2, 3, 4], 30, seed=1)
    pool, rows = filmed(scenes, 20)
    model.adapt(pool, labels[rows].__getitem__, budget=10)
    assert len(set(rows[model.queries_])) == 10
    assert model.score(*blobs([0, 1, 2, 3, 4], 40, seed=2)) > 0.98


@pytest.mark.parametrize("frames", [1, 2])
@pytest.mark.parametrize("budget", [0, 5])
def test_a_rare_class_of_very_alike_samples_is_still_found(blobs, frames, budget):
    model = OpenWorldClassifier().fit(*blobs([0, 1, 2], 100, seed=0))
    (known, labels), (rare, _) = blobs([0, 1, 2], 1000 // frames, seed=1), blobs([3], 1, seed=1)
    pool, rows = filmed(np.vstack([known, rare]), [frames] * len(known) + [100])
    truth = np.append(labels, 3)[rows]
    model.adapt(pool, truth.__getitem__, budget=budget)
    assert not np.isin(model.predict(pool[truth == 3]), [0, 1, 2]).any()


def test_long_clips_that_no_answer_reached_are_not_learnt_as_known(blobs):
    model = OpenWorldClassifier().fit(*blobs([0, 1, 2], 100, seed=0))
    pool, _ = filmed(blobs([3, 4, 5], 3, seed=1)[0], 50)
    model.adapt(pool, lambda rows: [None] * len(rows), budget=2)
    assert model.is_novel(pool).all()
