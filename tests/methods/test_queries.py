import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize

from couq_dist.methods.parts import queries
from couq_dist.methods.parts.labels import PoolLabels
from couq_dist.methods.parts.queries import QUERIES, Candidates
from tests import synthetic


def candidates(features, exemplars=None, scores=None, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.random(len(features)) if scores is None else scores
    return Candidates(features, PoolLabels(len(features)), scores, rng, exemplars=exemplars)


@pytest.mark.parametrize("name", QUERIES)
@pytest.mark.parametrize("count", [0, 1, 7, 30])
@pytest.mark.parametrize("distinct", [1, 40])
def test_a_strategy_spends_its_count_on_rows_not_yet_asked(name, count, distinct):
    pool = candidates(synthetic.classes()[0][np.arange(40) % distinct])
    pool.known.asked[:10] = True
    rows = QUERIES[name](pool, count)
    assert len(set(rows)) == len(rows) == count
    assert not pool.known.asked[rows].any()


@pytest.mark.parametrize("name", ["kmeans", "typiclust", "maxherding"])
def test_three_questions_find_the_three_classes_without_exemplars(name):
    features, labels = synthetic.classes(size=60)
    pool = candidates(features[100:], features[:100][labels[:100] < 3], 1.0 * (labels[100:] >= 3))
    assert set(labels[100:][QUERIES[name](pool, 4 if name == "kmeans" else 3)]) >= {3, 4, 5}


@pytest.mark.parametrize("seed", range(3))
def test_maxherding_is_the_greedy_choice_of_its_paper(seed):
    points = normalize(np.random.default_rng(seed).normal(size=(80, 5)))
    kernel, chosen = rbf_kernel(points, gamma=queries._HERDING_SHARPNESS / 2), list(range(60, 80))
    for _ in range(6):
        chosen.append(np.argmax([kernel[:60, [*chosen, j]].max(axis=1).sum() for j in range(60)]))
    rows = queries.maxherding(candidates(points[:60], points[60:], seed=seed), 6)
    assert rows.tolist() == chosen[20:]
