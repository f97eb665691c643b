import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from couq_dist.experiment import scoring


@pytest.mark.parametrize("seed", range(5))
def test_measures_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice([0, 3, 4], 200, p=[0.7, 0.2, 0.1])
    scores = rng.integers(0, 5, 200) + (truth == 3)  # with many ties
    assert scoring.auroc(scores, truth == 3) == pytest.approx(roc_auc_score(truth == 3, scores))


def test_auroc_needs_both_sides():
    assert scoring.auroc(np.arange(3.0), np.zeros(3, bool)) is None


def test_groups_are_matched_one_to_one_and_never_to_an_initial_class():
    truth = np.array([0, 0, 1, 1, 1, 2, 2])
    predicted = np.array([0, -5, -2, -2, -3, -4, -4])
    named = scoring.name_groups(predicted, truth, np.array([1, 2]))
    assert named.tolist() == [0, -5, 1, 1, -3, 2, 2]
