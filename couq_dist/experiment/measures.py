"""The measures: each is a function of one task's outcome, and a column of the results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from statistics import fmean

import numpy as np

from couq_dist.compute.backend import Flags, Floats, Ints
from couq_dist.errors import UserError
from couq_dist.experiment.records import AXES, MeasureInfo, TaskRecord
from couq_dist.experiment.scoring import auroc, share


@dataclass(frozen=True)
class Outcome:
    """What a learner made of the test samples of all classes so far, after one task.

    Attributes
    ----------
    task
        0 is the labelled start.
    truth, predicted, is_new
        For each sample: its class, the learner's (None for a detector), and whether this task
        brought the class. Groups are already matched to classes; those left over are negative.
    scores, threshold
        The learner's `task_score` of each sample, above which it means "new". None in task 0.
    unseen_scores
        Its `novelty` of each sample before the task. None where the task brought no class.
    class_tasks
        For each class in the order of arrival, the task that brought it.
    class_accuracies
        For each task up to this one, the accuracies of the classes that had arrived, in that order.

    Example
    -------
    >>> def hits_on_new(outcome):
    ...     return (outcome.predicted == outcome.truth)[outcome.is_new].mean()
    """

    task: int
    truth: Ints
    predicted: Ints | None
    is_new: Flags
    scores: Floats | None
    threshold: float | None
    unseen_scores: Floats | None
    class_tasks: Ints
    class_accuracies: Sequence[Floats]


@dataclass(frozen=True)
class Measure(MeasureInfo):
    """A figure for each task, and how the tasks make the trial's.

    Parameters
    ----------
    function
        From an `Outcome` to a fraction, or to None where the measure does not apply.
    title, meaning
        What tables call it, and a sentence about it.
    over_tasks
        The trial's figure is that of the "last" task, or the "mean" of those that have one.
    higher_is_better
        Which end of a table is best.

    Example
    -------
    >>> hits = Measure(lambda outcome: (outcome.predicted == outcome.truth).mean(), title="Hits")
    """

    function: Callable[[Outcome], float | None]

    def info(self) -> MeasureInfo:
        return MeasureInfo(**{f.name: getattr(self, f.name) for f in fields(MeasureInfo)})


def unseen_auroc(outcome: Outcome) -> float | None:
    return None if outcome.unseen_scores is None else auroc(outcome.unseen_scores, outcome.is_new)


def task_auroc(outcome: Outcome) -> float | None:
    return None if outcome.scores is None else auroc(outcome.scores, outcome.is_new)


def _accuracy_on(outcome: Outcome, classes: Flags) -> float | None:
    if outcome.predicted is None or not classes.any():
        return None
    return float(outcome.class_accuracies[-1][classes].mean())


def accuracy(outcome: Outcome) -> float | None:
    return _accuracy_on(outcome, outcome.class_tasks >= 0)


def old_accuracy(outcome: Outcome) -> float | None:
    return _accuracy_on(outcome, outcome.class_tasks == 0)


def new_accuracy(outcome: Outcome) -> float | None:
    return _accuracy_on(outcome, outcome.class_tasks > 0)


def forgetting(outcome: Outcome) -> float | None:
    if outcome.predicted is None or outcome.task == 0:
        return None
    losses = []
    for task in np.unique(outcome.class_tasks[outcome.class_tasks < outcome.task]):
        own = np.flatnonzero(outcome.class_tasks == task)
        history = [accuracies[own].mean() for accuracies in outcome.class_accuracies[task:]]
        losses.append(max(history) - history[-1])
    return fmean(losses)


def _flagged_among(outcome: Outcome, samples: Flags) -> float | None:
    if outcome.scores is None or outcome.threshold is None:
        return None
    return share(outcome.scores[samples] > outcome.threshold)


def false_alarm_rate(outcome: Outcome) -> float | None:
    return _flagged_among(outcome, ~outcome.is_new)


def detection_rate(outcome: Outcome) -> float | None:
    return _flagged_among(outcome, outcome.is_new)


MEASURES = {
    "unseen_auroc": Measure(
        unseen_auroc,
        title="Unseen AUROC",
        meaning="A task's new classes against the earlier ones, before the task and any label",
        over_tasks="mean",
    ),
    "auroc": Measure(
        task_auroc,
        title="AUROC",
        meaning="A task's new classes against the earlier ones, after they have been learnt",
        over_tasks="mean",
    ),
    "accuracy": Measure(accuracy, title="Accuracy", meaning="The mean over all classes seen"),
    "old_accuracy": Measure(
        old_accuracy, title="Old accuracy", meaning="The mean over the initial classes"
    ),
    "new_accuracy": Measure(
        new_accuracy, title="New accuracy", meaning="The mean over all later classes"
    ),
    "forgetting": Measure(
        forgetting,
        title="Forgetting",
        meaning="How far each earlier task's classes lie below their best accuracy",
        higher_is_better=False,
    ),
    "false_alarm_rate": Measure(
        false_alarm_rate,
        title="False alarms",
        meaning="The share of old samples above the learner's threshold",
        over_tasks="mean",
        higher_is_better=False,
    ),
    "detection_rate": Measure(
        detection_rate,
        title="Detections",
        meaning="The share of new samples above the learner's threshold",
        over_tasks="mean",
    ),
}
_OTHER_COLUMNS = {
    *AXES,
    *(field.name for field in fields(TaskRecord)),
    *("key", "status", "error", "cell", "versions", "tasks", "iterations"),
    *("done", "failed", "pending", "rank", "shared"),
}


def with_own(names: Iterable[str], folder: str = ".") -> dict[str, Measure]:
    """`MEASURES`, and each of a user's `module:name` under that name."""
    from couq_dist.methods.registry import import_own  # slow, and reading results needs no method

    measures = dict(MEASURES)
    for name in names:
        column = name.partition(":")[2]
        if not column:
            raise UserError(
                f"{name!r} is not module:name. List only your own: the built-in ones always run."
            )
        if column in measures or column in _OTHER_COLUMNS:
            raise UserError(f"The results have a column {column!r} already. Rename the measure.")
        measures[column] = import_own(name, folder, "measure")
        if not isinstance(measures[column], Measure):
            raise UserError(f"{name!r} must be a couq_dist.Measure(function, title=…).")
    return measures
