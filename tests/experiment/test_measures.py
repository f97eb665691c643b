import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, recall_score, roc_auc_score

from couq_dist.experiment import scoring
from couq_dist.experiment.evaluation import judge_round, judge_task
from couq_dist.experiment.protocols import CategoryDiscovery
from couq_dist.experiment.records import TaskRecord
from couq_dist.experiment.stream import Stream
from couq_dist.experiment.trial import Trial
from couq_dist.methods import resolve
from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.labels import NO_ROWS, Progress
from tests import synthetic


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


@pytest.fixture(scope="module")
def watched():
    """A trial on overlapping classes, with its learner's outputs taken from outside."""
    features, labels = synthetic.classes(count=8)
    features += np.random.default_rng(0).normal(0, 3, features.shape).astype(np.float32)
    trial = synthetic.trial(synthetic.cheap("nearest_mean"), (features, labels))
    predictions, novelties = [], []
    while not trial.finished:
        if isinstance(trial.step(), TaskRecord):
            predictions.append(trial.learner.predict(features))
            novelties.append(trial.learner.novelty(features))
    return trial, labels, predictions, novelties


def test_accuracies_and_forgetting_match_scikit_learn(watched):
    trial, labels, predictions, _ = watched
    rows, tasks = trial.stream.test_rows(3), trial.stream.tasks
    recalls = np.array(  # after each task, of each task's classes
        [
            [
                recall_score(labels[rows], predicted[rows], labels=t.new_classes, average="macro")
                for t in tasks
            ]
            for predicted in predictions
        ]
    )
    summary = trial.summary
    assert summary.accuracy == pytest.approx(
        balanced_accuracy_score(labels[rows], predictions[-1][rows])
    )
    assert summary.old_accuracy == pytest.approx(recalls[-1, 0])
    assert summary.new_accuracy == pytest.approx(recalls[-1, 1:].mean())
    assert summary.forgetting == pytest.approx((recalls.max(axis=0) - recalls[-1])[:-1].mean())
    assert summary.forgetting > 0.01


def test_unseen_auroc_is_taken_before_the_task(watched):
    trial, labels, _, novelties = watched
    for index, task in enumerate(trial.stream.tasks[1:], 1):
        rows = trial.stream.test_rows(index)
        is_new = np.isin(labels[rows], task.new_classes)
        expected = roc_auc_score(is_new, novelties[index - 1][rows])
        assert trial.tasks[index].unseen_auroc == pytest.approx(expected, abs=1e-3)


def test_classes_have_their_order_and_confusions(watched):
    trial, labels, predictions, _ = watched
    rows, records = trial.stream.test_rows(3), trial.tasks[-1].by_class
    found = np.zeros((8, 8))
    for record in records:
        found[int(record.name), int(record.name)] = round(record.accuracy * record.samples)
        for confusion in record.confusions:
            found[int(record.name), int(confusion["predicted"])] = confusion["count"]
    assert np.array_equal(found, confusion_matrix(labels[rows], predictions[-1][rows]))
    order = [name for task in trial.tasks for name in task.classes]
    assert (
        order == [record.name for record in records] == list(map(str, trial.stream.classes_by(3)))
    )


def test_a_class_is_found_by_a_right_answer_or_a_group_that_is_mostly_of_it():
    stream = synthetic.trial(synthetic.cheap("nearest_mean"), label_noise=0.5).stream
    task = stream.tasks[1]
    truth = stream.labels[task.rows]
    is_new, is_first = np.isin(truth, task.new_classes), truth == task.new_classes[0]

    def found(asked=NO_ROWS, grouped=NO_ROWS):
        progress = Progress(pseudo_rows=grouped, pseudo_labels=np.full(len(grouped), -2))
        return judge_round(stream, 1, 0, asked, progress, 0).classes_found

    assert found(grouped=np.flatnonzero(is_first)) == 1
    assert found(grouped=np.arange(len(truth))) == 0
    assert found(asked=np.flatnonzero(is_new & (task.answers == truth))) == 2
    assert found(asked=np.flatnonzero(task.answers != truth)) == 0


def test_discovery_matches_all_labels_and_nearest_mean_needs_none():
    features, labels = synthetic.classes()
    stream = Stream(labels, CategoryDiscovery(initial_classes=2, increment=2, old_per_class=10), 0)
    trial = Trial(features, stream, synthetic.cheap("nearest_mean", clusters=2), 0)
    assert (trial.run().accuracy, trial.summary.classes_found) == (1, 4)
    trial.learner.owners = trial.learner.owners[::-1]
    outcome = judge_task(trial.learner, stream, features, trial.tasks[:-1], None)
    assert np.array_equal(outcome.predicted, outcome.truth)


@pytest.mark.parametrize("width", [None, 3])
def test_a_detector_with_no_exemplars_to_compare_has_no_unseen_auroc(width):
    class Norms(Learner):
        classifies, detects = False, True

        def learn_start(self, features, labels):
            if width:
                self.memory.add(features[:, :width], labels, self.rng)

        def learn_task(self, pool, budget):
            yield NO_ROWS

        def task_score(self, features):
            return np.linalg.norm(features, axis=1)

    summary = synthetic.trial(resolve(Norms)).run()
    assert (summary.unseen_auroc, summary.accuracy) == (None, None)
    assert summary.auroc is not None
