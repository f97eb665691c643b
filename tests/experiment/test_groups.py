"""A group, such as the frames of one video, is tested whole or not at all."""

import numpy as np
import pytest

from couq_dist.errors import UserError
from couq_dist.experiment.stream import Protocol, Stream

LABELS = np.repeat(np.arange(6), 400)
_RNG = np.random.default_rng(0)
LAYOUTS = {
    "tracks": np.arange(2400) // 8,
    "uneven": np.cumsum(_RNG.random(2400) < 0.1),
    "scenes of all classes": np.arange(2400) % 40,
    "scenes of two classes": np.arange(2400) % 25 + 25 * (LABELS // 2),
    "some alone": np.where(np.arange(2400) % 3, np.arange(2400) // 12, 200 + np.arange(2400)),
}


def stream(groups, seed=0, is_test=None, labels=LABELS, **settings):
    protocol = Protocol(initial_classes=2, increment=2, full_pools=True, **settings)
    return Stream(labels, protocol, seed, is_test, groups=groups)


def learnt(made):
    return np.concatenate([task.rows for task in made.tasks])


@pytest.mark.parametrize("groups", LAYOUTS.values(), ids=LAYOUTS)
def test_no_group_is_both_learnt_and_tested(groups):
    final, tuning = stream(groups), stream(groups, evaluation="validation")
    tested, validated = final.test_rows(2), tuning.test_rows(2)
    assert not {*groups[tested]} & {*groups[[*learnt(final), *learnt(tuning), *validated]]}
    assert not {*groups[validated]} & {*groups[learnt(tuning)]}
    np.testing.assert_allclose(np.bincount(LABELS[tested]), 80, atol=16)
    assert {*stream(groups, seed=1).test_rows(2)} == {*tested}
    assert {*stream(groups, labels=5 - LABELS).test_rows(2)} == {*tested}


def test_pools_show_other_groups_of_the_old_classes_than_task_0_did():
    groups, made = LAYOUTS["tracks"], stream(LAYOUTS["tracks"])
    assert len({*groups[made.tasks[0].rows]} & {*groups[made.tasks[1].rows]}) <= 2  # one a class


def test_two_groups_a_class_are_enough_and_one_is_not():
    assert np.bincount(LABELS[stream(np.arange(2400) // 200).test_rows(2)]).tolist() == [200] * 6
    with pytest.raises(UserError, match=r"0 are for testing.*Add groups"):
        stream(LABELS)


def test_a_test_split_of_the_data_set_is_kept_unless_it_parts_a_group():
    groups, rows = LAYOUTS["tracks"], np.arange(2400)
    assert {*stream(groups, is_test=rows % 400 < 80).test_rows(2)} == {*rows[rows % 400 < 80]}
    with pytest.raises(UserError, match="6 of its test samples, such as '80', share their group"):
        stream(groups, is_test=rows % 400 < 81)
