from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from couq_dist.errors import UserError
from couq_dist.experiment.config import load_config
from couq_dist.experiment.protocols import BaseProtocol
from couq_dist.experiment.stream import Protocol, Stream


def stream(sizes=(1000,) * 6, seed=0, is_test=None, **protocol):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    protocol = Protocol(**{"initial_classes": 2, "increment": 2, **protocol})
    return Stream(labels, protocol, seed, is_test)


def sides(made, index):
    task = made.tasks[index]
    new = np.isin(made.labels[task.rows], task.new_classes).sum()
    return len(task.rows) - new, new


def all_test_rows(made):
    return set(made.test_rows(len(made.tasks) - 1))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    sizes=st.lists(st.integers(20, 300), min_size=6, max_size=14),
    seed=st.integers(0, 99),
    initial_classes=st.integers(1, 3),
    increment=st.integers(1, 3),
    quiet_tasks=st.integers(0, 2),
    long_tail=st.sampled_from([1, 3]),
    evaluation=st.sampled_from(["test", "validation"]),
)
def test_no_sample_is_used_twice_and_pools_keep_their_ratio(sizes, seed, **protocol):
    try:
        made = stream(sizes, seed, **protocol)
    except UserError:
        reject()
    rows = [*np.concatenate([task.rows for task in made.tasks]), *all_test_rows(made)]
    assert len(set(rows)) == len(rows)
    assert sorted(made.classes_by(len(made.tasks))) == list(range(len(sizes)))
    for index, task in enumerate(made.tasks[1:], 1):
        old, new = sides(made, index)
        assert old == 2 * new or len(task.new_classes) == new == 0
        assert np.isin(made.labels[task.rows], made.classes_by(index)).all()


def test_pools_are_as_large_as_the_holdout_allows():
    made = stream()
    assert len(made.tasks[0].rows) == 2 * 520
    # H = 560 and 1,120, so 2N = 1 / (1/560 + 1/1120) = 373.3.
    assert [sides(made, index) for index in (1, 2)] == [(372, 186)] * 2
    assert set(np.bincount(made.labels[made.tasks[2].rows])[made.classes_by(1)]) == {93}


def test_the_budget_is_floored_exactly():
    made = stream(new_per_class=25, old_per_new=1)
    assert made.labels_allowed(0.29) == [29, 29]
    assert made.labels_allowed(0.019) == [1, 1]


def test_every_seed_has_the_same_test_samples_and_validation_has_none_of_them():
    assert all_test_rows(stream(seed=0)) == all_test_rows(stream(seed=1))
    tuning = stream(evaluation="validation")
    used = {*np.concatenate([task.rows for task in tuning.tasks]), *all_test_rows(tuning)}
    assert not used & all_test_rows(stream())


def test_a_data_sets_own_test_split_is_kept():
    is_test = np.arange(6000) % 10 == 0
    assert all_test_rows(stream(is_test=is_test)) == set(np.flatnonzero(is_test))


@pytest.mark.parametrize("increment", [1, 2, 4])
def test_new_per_class_holds_at_every_increment(increment):
    made = stream(increment=increment, new_per_class=30)
    for task in made.tasks[1:]:
        assert set(np.bincount(made.labels[task.rows])[task.new_classes]) == {30}


def test_rare_novelty_keeps_the_old_side():
    assert sides(stream(old_per_new=20), 1) == (360, 18)


def test_a_long_tail_falls_geometrically_outside_the_test_set():
    made = stream(long_tail=10, initial_classes=5, increment=1)
    sizes = np.bincount(made.labels[made.tasks[0].rows], minlength=6)[made.tasks[0].new_classes]
    assert np.abs(sizes[:, None] - np.geomspace(520, 52, 6)).min(axis=1).max() <= 1
    assert len(set(sizes)) == 5
    assert all_test_rows(made) == all_test_rows(stream())


def test_a_quiet_task_follows_each_task():
    made = stream(quiet_tasks=1)
    # H = 560, 1,120, 1,120 and 1,680, so 2N = 240.
    assert [sides(made, index) for index in (1, 2, 3, 4)] == [(240, 120), (240, 0)] * 2


def test_noise_swaps_answers_for_other_classes_seen_so_far():
    made, clean = stream(label_noise=0.1), stream()
    task = made.tasks[1]
    assert np.array_equal(task.rows, clean.tasks[1].rows)
    assert np.mean(task.answers != made.labels[task.rows]) == pytest.approx(0.1, abs=0.03)
    assert np.isin(task.answers, made.classes_by(1)).all()


def test_a_class_drifts_by_a_share_of_its_radius_with_each_later_task():
    made = stream(drift=0.1)
    features = np.random.default_rng(0).normal(size=(6000, 25)).astype(np.float32)  # radius 5
    rows = made.test_rows(2)
    moved = np.linalg.norm(made.samples(features, rows, 2) - features[rows], axis=1)
    for age, task in zip((2, 1, 0), made.tasks, strict=True):
        own = np.isin(made.labels[rows], task.new_classes)
        np.testing.assert_allclose(moved[own], 0.5 * age, rtol=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"initial_classes": 6}, "leaves none"),
        ({"increment": 5}, "more than the 4 classes"),
        ({"increment": [2, 3]}, "5 in all is more than the 4"),
        ({"initial_classes": ["cat"]}, "initial_classes: there is no class .cat."),
        ({"sizes": (100, 100, 100, 2)}, "Class '3' is too small"),
        ({"new_per_class": 500}, "Lower it to 93"),
        ({"old_per_new": 1000}, "too few for one new sample"),
    ],
)
def test_a_protocol_that_does_not_fit_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        stream(**arguments)


def test_a_class_keeps_its_test_samples_when_it_is_renamed_and_its_folder_moves():
    def tested(sizes):
        made = stream(sizes)
        rows, starts = np.array(sorted(all_test_rows(made))), np.cumsum([0, *sizes])
        own = [rows[made.labels[rows] == label] - starts[label] for label in range(len(sizes))]
        return dict(zip(sizes, map(list, own), strict=True))

    assert tested((100, 110, 120, 130)) == tested((130, 100, 110, 120))


def test_named_classes_come_first_and_the_seed_orders_the_rest():
    made = stream(initial_classes=["4", "1"], class_order=[5, 1], increment=[1, 3])
    rest = [label for label in stream().classes_by(2) if label not in (4, 1, 5)]
    assert [task.new_classes.tolist() for task in made.tasks] == [[4, 1], [5], rest]
    assert len(stream(increment=[1, 2]).classes_by(2)) == 5


def test_a_budget_above_one_is_a_count():
    made = stream(new_per_class=25, old_per_new=1)
    assert [made.labels_allowed(budget)[0] for budget in (0, 1, 2, 500)] == [0, 100, 2, 100]


def test_full_pools_hold_every_new_sample():
    made = stream(full_pools=True, holdout_share=0.5, old_per_new=1.5, quiet_tasks=1)
    # 400 of a class arrive and 400 are held out, which is all the old side that task 1 can have.
    assert [sides(made, i) for i in (1, 2, 3, 4)] == [(800, 800), (1200, 0), (1200, 800), (1200, 0)]
    assert all(len(set(task.rows)) == len(task.rows) for task in made.tasks)


def test_shared_drift_moves_all_classes_alike():
    made = stream(shared_drift=0.1)
    features = np.random.default_rng(0).normal(size=(6000, 25)).astype(np.float32)  # radius 5
    rows = made.test_rows(2)
    moves = [made.samples(features, rows, task) - features[rows] for task in range(3)]
    assert np.linalg.norm(moves[1][0]) == pytest.approx(0.5, rel=0.03)
    for task, moved in enumerate(moves):
        np.testing.assert_allclose(moved - task * moves[1][0], 0, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "size", "tested", "arriving", "old"),
    [("happy", 600, 100, 400, 25), ("half", 300, 50, 200, 12)],
)
def test_the_discovery_configs_have_the_published_sizes(name, size, tested, arriving, old):
    [dataset] = load_config(Path(__file__).parents[2] / f"configs/discovery/{name}.yaml").datasets
    labels = np.repeat(np.arange(100), size)
    is_test = np.arange(len(labels)) % 6 == 0 if dataset.builtin else None
    made = Stream(labels, dataset.build_protocol(), 0, is_test)
    assert len(made.test_rows(5)) == 100 * tested
    assert len(made.tasks) == 6
    for index, task in enumerate(made.tasks):
        counts = np.bincount(labels[task.rows], minlength=100)[made.classes_by(index)]
        new = 10 if index else 50
        assert counts.tolist() == [old] * (len(counts) - new) + [arriving] * new


@pytest.mark.parametrize(
    ("setting", "is_shared"),
    [
        ({"increment": 1, "drift": 0.1, "shared_drift": 0.1, "full_pools": True}, True),
        ({"holdout_share": 0.3}, False),
        ({"test_share": 0.3}, False),
        ({"class_order": [0, 1]}, False),
        ({"evaluation": "validation"}, False),
        ({"long_tail": 5}, False),
    ],
)
def test_the_start_is_shared_where_its_samples_are(setting, is_shared):
    assert (stream(**setting).start_key() == stream().start_key()) == is_shared


@pytest.mark.parametrize(
    ("pools", "message"),
    [([], "gave 0 pools"), ([[], []], "no rows"), ([range(600)] * 2, "rows that it may not have")],
)
def test_a_protocol_cannot_leak_test_samples_or_skip_a_task(pools, message):
    class Careless(BaseProtocol):
        def pools(self, split):
            return iter(pools)

    with pytest.raises(UserError, match=message):
        Stream(np.arange(600) % 6, Careless(initial_classes=2, increment=2), 0)
