import numpy as np
import pytest

from couq_dist.methods.parts.class_sizes import SizePrior, likely_sizes

ERROR = 0.5


@pytest.mark.parametrize("spread", [0.0, 0.5, 1.5])
def test_likely_sizes_are_nearer_to_the_truth_than_the_counts(spread):
    rng = np.random.default_rng(0)
    truth = np.repeat([3, 5], 200) + spread * rng.normal(size=400)
    counted = truth + ERROR * rng.normal(size=400)
    estimated = np.log(likely_sizes(np.exp(counted), 200, ERROR))
    best = ERROR * spread / np.hypot(ERROR, spread)  # of the estimate that knows the spread
    assert np.std(estimated - truth) < min(np.std(counted - truth), best + 0.2)


def test_an_absent_class_among_many_even_ones_stays_tiny():
    counts = np.array([0.5, *[80] * 300, 200, 4])
    sizes = likely_sizes(counts, 301, ERROR)
    assert sizes[0] / sizes[1] < 0.02
    assert sizes[-1] / sizes[-2] < 0.03


def test_the_prior_gives_the_old_and_the_new_classes_their_sizes_apart():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(1000, 5)) + np.array([1, 0, 0, 2, 0])
    logits[:800, 3:] += 20
    logits[800:, :3] += 20
    prior = SizePrior(np.array([1.0, 1, 2, 1, 3]), old=3)
    counts = [prior.shares(logits).sum(axis=0) for _ in range(10)][-1]
    assert counts == pytest.approx([50, 50, 100, 200, 600], rel=0.01)
