"""What every learner, and every ablation of one, must do."""

from dataclasses import replace

import numpy as np
import pytest

from couq_dist.compute.backend import to_host
from couq_dist.experiment.records import TaskRecord
from couq_dist.experiment.stream import Task
from couq_dist.methods import METHODS
from couq_dist.methods.parts.labels import SKIP
from couq_dist.methods.parts.thresholds import threshold
from couq_dist.methods.saved import load_learner, save_learner
from tests import synthetic


def state(learner):
    return {path: to_host(getattr(owner, name, None)) for path, owner, name in learner.slots()}


VARIANTS = [(name, {}) for name in METHODS] + [
    ("couq", {"query": "top"}),
    ("couq", {"query": "random"}),
    ("couq", {"iterations": 1}),
    ("couq", {"pseudo_labels": "none"}),
    ("couq", {"pseudo_labels": "ground_truth"}),
    ("couq", {"score": "mahalanobis"}),
    ("couq", {"head": "kernel"}),
    ("couq", {"query": "typiclust", "head": "kernel"}),
    ("oracle", {"head": "kernel", "memory": "prototypes"}),
    ("maxherding", {"memory": "random"}),
    ("couq_unsupervised", {"clusters": 2}),
    ("pseudo_er_margin", {"query": "random"}),
]


@pytest.fixture(
    scope="module",
    params=VARIANTS,
    ids=["-".join([name, *map(str, options.values())]) for name, options in VARIANTS],
)
def method(request):
    name, options = request.param
    return synthetic.cheap(name, **options)


def run_watched(trial):
    """Run a trial, and return the rows asked for in each task."""
    asked, tell = {}, trial.learner.tell

    def watch(labels):
        asked.setdefault(trial.learner.task, []).extend(trial.learner.ask().tolist())
        tell(labels)

    trial.learner.tell = watch
    trial.run()
    del trial.learner.tell
    return asked


@pytest.fixture(scope="module")
def finished(method, backend):
    trial = synthetic.trial(method, backend=backend)
    return trial, run_watched(trial)


def timeless(trial):
    return [replace(record, seconds=0) for record in trial.tasks + trial.iterations]


def assert_same_state(first, second):
    np.testing.assert_equal(state(first.learner), state(second.learner))


def test_it_learns_or_detects_easy_classes(finished):
    trial, _ = finished
    summary, learner = trial.run(), trial.learner
    assert (summary.accuracy is not None) == learner.classifies
    assert (summary.auroc is not None) == learner.detects
    assert summary.accuracy is None or summary.accuracy > 0.6  # task 0 alone gives a third
    if learner.detects and "er_" not in trial.method.name:
        assert summary.auroc > 0.9
        assert summary.detection_rate > summary.false_alarm_rate


def test_only_the_declared_upper_bounds_exceed_the_budget(finished):
    trial, asked = finished
    exempt = trial.method.name == "oracle" or "ground_truth" in str(trial.method.settings)
    for index, rows in asked.items():
        assert len(set(rows)) == len(rows) == trial.tasks[index].labels_used
        allowed = len(trial.stream.tasks[index].rows) // 10
        if exempt:
            assert len(rows) > allowed
        else:
            assert len(rows) == (allowed if trial.method.uses_budget else 0)


def test_test_samples_and_unqueried_labels_change_nothing(finished, backend):
    original, asked = finished
    trial = synthetic.trial(original.method, backend=backend)
    stream, rng = trial.stream, np.random.default_rng(0)
    trial.features[stream.test_rows(2)] *= -3
    for index, rows in asked.items():
        task = stream.tasks[index]
        answers = rng.permutation(task.answers)
        answers[rows] = task.answers[rows]
        stream.labels[task.rows] = answers
        stream.tasks[index] = Task(task.new_classes, task.rows, answers)
    assert run_watched(trial) == asked
    assert_same_state(trial, original)


def test_a_restart_at_every_task_gives_the_same_result(finished, backend):
    original, _ = finished
    trial = synthetic.trial(original.method, backend=backend)
    while not trial.finished:
        if isinstance(trial.step(), TaskRecord):
            content, trial = trial.checkpoint(), synthetic.trial(original.method, backend=backend)
            trial.restore(content)
    assert timeless(trial) == timeless(original)
    assert_same_state(trial, original)


def test_a_saved_learner_gives_the_same_outputs(finished, backend):
    trial, _ = finished
    _, loaded, _ = load_learner(save_learner(trial.method, trial.learner), backend)
    for output in ["novelty"] + ["predict"] * loaded.classifies + ["task_score"] * loaded.detects:
        outputs = [getattr(learner, output)(trial.features) for learner in (loaded, trial.learner)]
        np.testing.assert_array_equal(*outputs)


def test_assessing_is_predicting_and_scoring(finished):
    learner, features = finished[0].learner, finished[0].features
    predicted, scores = learner.assess(features)
    np.testing.assert_equal(predicted, learner.predict(features) if learner.classifies else None)
    np.testing.assert_equal(scores, learner.task_score(features) if learner.detects else None)


def test_it_keeps_no_more_than_its_buffer(finished):
    trial, _ = finished
    assert len(trial.learner.memory.labels) <= 200
    # No other array is long enough to hold samples.
    assert max(len(array) for array in state(trial.learner).values() if array.ndim) <= 200


def test_novelty_flags_an_unknown_class_and_few_known_samples(method, backend):
    features, labels = synthetic.classes(count=4, size=400)
    learner = method.build(0, backend)
    fitted = (labels < 3) & (np.arange(len(labels)) % 2 == 0)
    learner.fit(features[fitted], labels[fitted])
    flagged = learner.novelty(backend.put(features)) > threshold(learner.known_novelties(), 0.1)
    assert flagged[labels == 3].mean() > 0.95
    assert 0.03 < flagged[(labels < 3) & ~fitted].mean() < 0.2


@pytest.mark.parametrize(
    ("start", "pool", "budget", "answer"),
    [
        (slice(0, 60), slice(60, 61), 1, 7),
        (slice(0, 60), slice(60, 100), 0, 7),
        (slice(0, 60), slice(60, 100), 5, SKIP),
        (slice(0, 60), slice(60, 70), 99, 7),
        (slice(0, 60), [61] * 30, 3, 7),
        (slice(0, 1), slice(60, 100), 2, 7),
    ],
    ids=["one sample", "no budget", "all skipped", "large budget", "duplicates", "one example"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_degenerate_tasks_leave_it_working(method, backend, start, pool, budget, answer):
    features, labels = synthetic.classes(size=20)
    few_steps = {"steps": 3} if "steps" in type(method.settings).model_fields else {}
    method = replace(method, settings=method.settings.model_copy(update=few_steps))
    learner = method.build(0, backend)
    learner.fit(features[start], labels[start])
    for _ in range(2):
        learner.begin_task(features[pool], budget)
        while learner.in_task:
            learner.tell(np.full(len(learner.ask()), answer))
    samples = backend.put(features)
    assert np.isfinite(learner.novelty(samples)).all()
    assert not np.isnan(threshold(learner.known_novelties(), 0.05))
    assert SKIP not in learner.classes
    assert not learner.detects or np.isfinite(learner.task_score(samples)).all()
    assert not learner.classifies or np.isin(learner.predict(samples), learner.classes).all()


def test_untidy_streams_run(method, backend):
    untidy = {"quiet_tasks": 1, "label_noise": 0.1, "drift": 0.1, "long_tail": 3, "increment": 4}
    trial = synthetic.trial(method, backend=backend, **untidy)
    trial.run()
    assert [task.auroc is not None for task in trial.tasks] == [False, trial.learner.detects, False]


def test_methods_that_claim_the_same_start_have_it():
    starts, shared = {}, 0
    for name, options in VARIANTS:
        own, borrower = (synthetic.trial(synthetic.cheap(name, **options)) for _ in range(2))
        own.step()
        first = starts.setdefault(str(own.start_identity()), own)
        shared += first is not own
        borrower.restore(first.checkpoint())
        assert timeless(borrower) == timeless(own)
        assert_same_state(borrower, own)
    assert shared > 10


@pytest.mark.parametrize("name", ["couq", "random", "maxherding", "nearest_mean"])
def test_more_classes_than_the_buffer_holds_are_all_kept(name):
    features, labels = synthetic.classes(count=12, size=30)
    learner = synthetic.cheap(name, buffer=4).build(0)
    learner.fit(features, labels)
    learner.begin_task(features[:20], 2)
    while learner.in_task:
        learner.tell(labels[learner.ask()])
    assert len(learner.classes) == len(set(learner.predict(features))) == 12
