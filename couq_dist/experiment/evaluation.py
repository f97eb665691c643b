"""A learner against the hidden truth: on the pool after a round, on test samples after a task."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from couq_dist.compute.backend import Array, Floats, Ints
from couq_dist.compute.linear import rows_by_label
from couq_dist.experiment.measures import Outcome
from couq_dist.experiment.records import (
    SCORE_QUANTILES,
    ClassRecord,
    Confusion,
    IterationRecord,
    TaskRecord,
)
from couq_dist.experiment.scoring import auroc, name_groups, share
from couq_dist.experiment.stream import Stream
from couq_dist.methods.learner import Learner
from couq_dist.methods.parts.labels import SKIP, Progress


def judge_round(
    stream: Stream, index: int, iteration: int, asked: Ints, progress: Progress, seconds: float
) -> IterationRecord:
    """`asked` holds the pool's rows that the task has asked about so far."""
    task, scores = stream.tasks[index], progress.scores
    truth = stream.labels[task.rows]
    is_new, pseudo_truth = np.isin(truth, task.new_classes), truth[progress.pseudo_rows]
    pseudo = name_groups(progress.pseudo_labels, pseudo_truth, task.new_classes)
    named = truth[asked][task.answers[asked] == truth[asked]]
    grouped = [
        label
        for label, rows in rows_by_label(pseudo).items()
        if np.mean(pseudo_truth[rows] == label) > 0.5
    ]
    return IterationRecord(
        task=index,
        iteration=iteration,
        labels_used=len(asked),
        classes_found=int(np.isin(task.new_classes, [*named, *grouped]).sum()),
        pseudo_labels=len(pseudo),
        pseudo_precision=share(pseudo == pseudo_truth),
        pool_auroc=None if scores is None else auroc(scores, is_new),
        threshold=progress.threshold,
        old_scores=None if scores is None else _quantiles(scores[~is_new]),
        new_scores=None if scores is None else _quantiles(scores[is_new]),
        seconds=seconds,
    )


def _quantiles(scores: Floats) -> list[float] | None:
    return np.quantile(np.sort(scores), SCORE_QUANTILES).tolist() if len(scores) else None


def unseen_scores(learner: Learner, stream: Stream, features: Array, index: int) -> Floats | None:
    """A detector's novelty of the test samples, taken before task `index`."""
    exemplars = learner.memory.features  # the default novelty needs some, of the samples' width
    has_exemplars = exemplars is not None and exemplars.shape[1:] == (learner.width,)
    has_novelty = type(learner).novelty is not Learner.novelty or has_exemplars
    if not (index and len(stream.tasks[index].new_classes) and learner.detects and has_novelty):
        return None
    return _finite(_tested(lambda part: [learner.novelty(part)], stream, features, index)[0])


def _tested(
    judge: Callable[[Array], Sequence[Any]], stream: Stream, features: Array, index: int
) -> list[Any]:
    """The arrays that `judge` makes of all test samples, a part at a time. A None stays one."""
    places, answers = zip(
        *((own, judge(part)) for own, part in stream.test_parts(features, index)), strict=True
    )
    order = np.argsort(np.concatenate(places), kind="stable")
    return [
        None if parts[0] is None else np.concatenate(parts)[order]
        for parts in zip(*answers, strict=True)
    ]


def judge_task(
    learner: Learner,
    stream: Stream,
    features: Array,
    earlier: Sequence[TaskRecord],
    unseen: Floats | None,
) -> Outcome:
    index, rows = len(earlier), stream.test_rows(len(earlier))
    truth, classes = stream.labels[rows], stream.classes_by(index)
    arrived = [len(task.new_classes) for task in stream.tasks[: index + 1]]
    predicted, scores = _tested(learner.assess, stream, features, index)
    accuracies = []
    if predicted is not None:
        if stream.protocol.matches_all_labels:
            groups = SKIP - 1 - np.unique(predicted, return_inverse=True)[1]
            predicted = name_groups(groups, truth, classes)
        else:
            unnamed = np.setdiff1d(classes[arrived[0] :], learner.classes)
            predicted = name_groups(predicted, truth, unnamed)
        hits = np.bincount(truth, predicted == truth)[classes] / np.bincount(truth)[classes]
        accuracies = [*(np.array(record.class_accuracies) for record in earlier), hits]
    return Outcome(
        task=index,
        truth=truth,
        predicted=predicted,
        is_new=np.isin(truth, stream.tasks[index].new_classes),
        scores=_finite(scores) if index and scores is not None else None,
        threshold=learner.task_threshold,
        unseen_scores=unseen,
        class_tasks=np.repeat(np.arange(index + 1), arrived),
        class_accuracies=accuracies,
    )


def _finite(scores: Floats) -> Floats:
    if not np.isfinite(scores).all():
        raise ValueError("The method gave a score that is not finite.")
    return scores


def judge_classes(outcome: Outcome, stream: Stream) -> list[ClassRecord] | None:
    if outcome.predicted is None:
        return None
    members, names, records = rows_by_label(outcome.truth), dict(enumerate(stream.names)), []
    for place, label in enumerate(stream.classes_by(outcome.task).tolist()):
        task, predicted = int(outcome.class_tasks[place]), outcome.predicted[members[label]]
        history = [float(accuracies[place]) for accuracies in outcome.class_accuracies[task:]]
        wrong = Counter(map(names.get, predicted[predicted != label].tolist()))
        confusions = [Confusion(predicted=name, count=n) for name, n in wrong.most_common()]
        records.append(
            ClassRecord(names[label], task, len(predicted), history[-1], max(history), confusions)
        )
    return records
