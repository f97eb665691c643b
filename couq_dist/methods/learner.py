"""A learner: a state machine that asks for labels and is told them."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from couq_dist.compute.backend import Array, Backend, Floats, Ints, to_host
from couq_dist.compute.fitter import Fitter
from couq_dist.compute.linear import normalise, rows_by_label
from couq_dist.compute.neighbours import nearest
from couq_dist.errors import UserError
from couq_dist.methods.parts.labels import NO_ROWS, Progress, Rounds
from couq_dist.methods.parts.memory import Memory
from couq_dist.methods.parts.settings import Settings
from couq_dist.methods.parts.state import Stateful


class Learner(Stateful, ABC):
    """A method: it learns labelled classes, and then one unlabelled pool after another.

    A subclass implements `learn_start`, `learn_task`, and `predict` or `task_score`, and names in
    `kept` what it carries between tasks. It draws only from `self.rng`, so that a task depends on
    nothing but the saved state, the pool, the budget and the answers. Features are (n, d) arrays
    on the back end's device; all else is NumPy.

    Parameters
    ----------
    settings : an instance of the class's `settings_model`.
    seed : fixes `self.rng` in every task.
    backend : where the features live.
    fitter : fits subspaces and clusterings, here or on other cores.

    Examples
    --------
    >>> class NearestExemplar(Learner):
    ...     def learn_start(self, features, labels):
    ...         self.memory.add(features, labels, self.rng)
    ...
    ...     def learn_task(self, pool, budget):
    ...         known = PoolLabels(len(pool))
    ...         yield from known.ask(np.argsort(-self.novelty(pool))[:budget])
    ...         self.learn_start(pool[known.labelled_rows], known.labels[known.labelled_rows])
    ...
    ...     def predict(self, features):
    ...         return self.memory.labels[(features @ self.memory.features.T).argmax(axis=1)]
    """

    settings_model: ClassVar[type[Settings]] = Settings
    revision: ClassVar[int] = 1  # raise it when the method's results change
    uses_budget: ClassVar[bool] = True
    classifies: ClassVar[bool] = True
    detects: ClassVar[bool] = False
    discovers: ClassVar[bool] = False  # it groups new classes with a budget of 0
    most_folds: ClassVar[int] = 5  # of a deployed model's calibration; more where `fit` is quick
    # Set beside a `learn_start` that reads only these settings, so that methods share task 0.
    start_settings: ClassVar[tuple[str, ...]]

    kept: ClassVar[tuple[str, ...]] = ("task", "width", "memory", "task_threshold")
    unsaved: ClassVar[tuple[str, ...]] = (
        *("settings", "seed", "backend", "fitter", "progress", "rng"),
        *("_rounds", "_question", "_labels_left"),
    )

    def __init_subclass__(cls) -> None:
        # A base's shortcut would pass over the subclass's own way to predict or to score.
        if "assess" not in vars(cls) and vars(cls).keys() & {"predict", "task_score"}:
            cls.assess = Learner.assess  # type: ignore[method-assign]
        if "outputs" not in vars(cls) and "predict" in vars(cls):
            cls.outputs = Learner.outputs  # type: ignore[method-assign]
        if "judge" not in vars(cls) and vars(cls).keys() & {"outputs", "novelty"}:
            cls.judge = Learner.judge  # type: ignore[method-assign]

    def __init__(self, settings: Settings, seed: int, backend: Backend, fitter: Fitter) -> None:
        self.settings, self.seed, self.backend, self.fitter = settings, seed, backend, fitter
        self.task = 0
        self.width = 0
        self.memory = Memory(settings.buffer)
        self.task_threshold: float | None = None  # a `task_score` above it means "new"
        self.progress = Progress()
        self.rng = np.random.default_rng([seed, 0])
        self._rounds: Rounds | None = None
        self._question = NO_ROWS
        self._labels_left = 0

    @abstractmethod
    def learn_start(self, features: Array, labels: Ints) -> None:
        """Learn the initial classes."""

    @abstractmethod
    def learn_task(self, pool: Array, budget: int) -> Rounds:
        """Learn from a pool. A round is one `PoolLabels.ask`, or a bare `yield NO_ROWS`."""

    def predict(self, features: Array) -> Ints:
        raise UserError(f"{type(self).__name__} only detects. Choose a method that classifies.")

    def task_score(self, features: Array) -> Floats:
        """Higher for the latest task's classes than for the earlier ones."""
        raise UserError(f"{type(self).__name__} only classifies. Choose a method that detects.")

    def assess(self, features: Array) -> tuple[Ints | None, Floats | None]:
        """`predict` and `task_score`, as far as they apply. Override it where they share work."""
        return (
            self.predict(features) if self.classifies else None,
            self.task_score(features) if self.detects and self.task else None,
        )

    def outputs(self, features: Array) -> tuple[Ints, Array]:
        """Classes, and (n, classes) scores whose largest is the prediction, to give confidences.

        Here, a score is the cosine to the class's nearest exemplar.
        """
        predicted, unit = self.predict(features), normalise(features)
        classes = np.union1d(self.classes, predicted)
        scores = np.full((len(predicted), len(classes)), -1, np.float32)
        for label, rows in rows_by_label(self.memory.labels).items():
            cosines, _ = nearest(unit, normalise(self.memory.features[rows]), 1)
            scores[:, classes == label] = to_host(cosines)
        is_predicted = predicted[:, None] == classes
        return classes, np.where(is_predicted, scores.max(axis=1, keepdims=True) + 1e-6, scores)

    def novelty(self, features: Array) -> Floats:
        """Higher for samples of no known class: here, the cosine distance to an exemplar."""
        if not len(self.memory.labels):
            return np.full(features.shape[0], np.nan, np.float32)
        similarities, _ = nearest(normalise(features), normalise(self.memory.features), 1)
        return 1 - to_host(similarities[:, 0])

    def judge(self, features: Array) -> tuple[Ints, Array, Floats]:
        """`outputs`, and then `novelty`. Override it where they share work."""
        return *self.outputs(features), self.novelty(features)

    def known_novelties(self) -> Floats:
        """The `novelty` of samples of known classes that had no part in their own score."""
        if not len(self.memory.labels):
            return np.zeros(0, np.float32)
        exemplars = normalise(self.memory.features)
        distances = 1 - to_host(nearest(exemplars, exemplars, 16)[0])
        # The nearest exemplar that is neither the sample itself nor a copy of it.
        distances = np.where(distances > 1e-5, distances, np.inf).min(axis=1)
        return distances[np.isfinite(distances)]

    @property
    def classes(self) -> Ints:
        return np.unique(self.memory.labels)

    def fit(self, features: Array, labels: Ints) -> None:
        self.width = features.shape[1]
        self.learn_start(self.backend.put(features), np.asarray(labels, np.int64))

    def begin_task(self, pool: Array, budget: int) -> None:
        if pool.ndim != 2 or pool.shape[1] != self.width or pool.shape[0] == 0:
            raise UserError(
                f"The pool has shape {pool.shape}. It needs one or more rows of {self.width} "
                "features, from the backbone that the learner was fitted with."
            )
        self.task += 1
        self.rng = np.random.default_rng([self.seed, self.task])
        self.progress = Progress()
        self._labels_left = min(budget, pool.shape[0])
        self._rounds = self.learn_task(self.backend.put(pool), self._labels_left)
        self._advance(None)

    @property
    def in_task(self) -> bool:
        return self._rounds is not None

    def ask(self) -> Ints:
        """The pool rows to label next. There may be none: `tell` still ends the round."""
        return self._question.copy()

    def tell(self, labels: Ints, rows: Ints | None = None) -> None:
        """Answer the round. `rows` stand in for those asked for, to replay a recorded round."""
        rows = self._question if rows is None else np.array(rows, np.int64)
        if len(labels) != len(rows):
            raise ValueError(f"{len(rows)} rows need as many labels, not {len(labels)}.")
        self._labels_left = max(self._labels_left - min(len(rows), len(self._question)), 0)
        self._advance((rows, np.array(labels, np.int64)))

    def _advance(self, answers: Any) -> None:
        if self._rounds is None:
            raise ValueError("No task is under way: call begin_task first.")
        try:
            self._question = np.asarray(self._rounds.send(answers), np.int64)
        except StopIteration:
            self._rounds, self._question = None, NO_ROWS
        if len(self._question) > self._labels_left and not self.settings.upper_bound:
            raise ValueError(
                f"{type(self).__name__} asked for {len(self._question)} labels, with "
                f"{self._labels_left} left in its budget."
            )
