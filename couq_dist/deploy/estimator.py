"""Deployment on arrays, in scikit-learn's manner."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from couq_dist.compute.backend import Backend, DeviceChoice, Floats, resolve_device
from couq_dist.data.names import looks_like_no_label
from couq_dist.deploy.arrays import embeddings_of, group_names, holds_numbers, names_of
from couq_dist.deploy.labelling.interview import Interview, Transcript
from couq_dist.deploy.ledger import Ledger
from couq_dist.deploy.limits import check_class_count, check_width
from couq_dist.deploy.model import FALSE_ALARM_RATE, Model, check_rate
from couq_dist.deploy.scan import Scan, scan_batch
from couq_dist.deploy.space import FeatureSpace
from couq_dist.deploy.transaction import changing
from couq_dist.deploy.versions import ModelFolder
from couq_dist.io.location import Place
from couq_dist.io.parquet import Vectors
from couq_dist.methods import resolve

Labeller = Callable[[NDArray[np.int64]], Sequence[Any]]


class OpenWorldClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that flags samples of unknown classes, and learns them from a few labels.

    `X` is an array (n, d), or a data frame with such columns or with one column of embeddings.
    Labels are text or integers; None, NaN and markers such as "?" mean that there is none.
    `groups` name each row's video or scene, whose frames are then held out together.

    Parameters
    ----------
    method : any of the package's methods, or "my_module:MyLearner".
    settings : that method's settings.
    false_alarm_rate : the share of known classes' samples that `is_novel` flags.
    literal_labels : labels that are classes as they are written, though they look like none or
        like another.
    random_state : the seed of the learner, in `fit` and in every later change.
    device : where the learner computes. Arguments and results are NumPy arrays either way.

    Attributes
    ----------
    classes_ : (n_classes,) the labels that `predict` can give, sorted.
    queries_ : (n_queries,) the rows of the latest pool whose labels were asked for.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = OpenWorldClassifier().fit(X[y < 8], y[y < 8])
    >>> model.adapt(X, lambda rows: y[rows], budget=20).classes_
    array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9])
    """

    def __init__(
        self,
        method: str = "propagation",
        *,
        settings: Mapping[str, Any] | None = None,
        false_alarm_rate: float = FALSE_ALARM_RATE,
        literal_labels: Collection[Any] = (),
        random_state: int | np.random.RandomState | None = 0,
        device: DeviceChoice = "auto",
    ) -> None:
        self.method = method
        self.settings = settings
        self.false_alarm_rate = false_alarm_rate
        self.literal_labels = literal_labels
        self.random_state = random_state
        self.device = device

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn the known classes, forgetting all else. Rows without a label are left out."""
        check_rate(self.false_alarm_rate)
        vectors = validate_data(self, embeddings_of(X), dtype=np.float32, order="C")
        check_width(vectors.shape[1], "X")
        numbered = holds_numbers(y)
        vectors, names, scenes = self._labelled(vectors, y, groups, (), numbered)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        method = resolve(self.method, self.settings or {})
        backend, space = Backend(resolve_device(self.device)), FeatureSpace(width=vectors.shape[1])
        model = Model.fit(method, vectors, names, space, int(seed), backend, scenes)
        return self._adopt(replace(model, numbered=numbered), Ledger.without_ids(names))

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn more labelled rows. `classes` is ignored: any call may bring new ones."""
        if not hasattr(self, "model_"):
            return self.fit(X, y, groups)
        model = self.model_
        vectors, names, scenes = self._labelled(
            self._vectors(X), y, groups, model.classes, model.numbered
        )
        return self._adopt(
            model.added(vectors, names, scenes), self._ledger + Ledger.without_ids(names)
        )

    def adapt(
        self,
        X: ArrayLike,
        labeller: Labeller | None = None,
        budget: int = 0,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Find and learn what is new in an unlabelled pool.

        `labeller` is called once a round with rows of X, `budget` of them at most in all, and
        returns their labels, or None for each that it does not know. With a budget of 0, what is
        new is grouped without being named. If the labeller raises, the model stays as it was.
        """
        pool = self._vectors(X)
        check_scalar(budget, "budget", Integral, min_val=0)
        if budget and labeller is None:
            raise ValueError(f"A budget of {budget} needs a labeller to answer the queries.")
        scenes = group_names(groups, len(pool))
        interview = Interview(self.model_, pool, Transcript(budget=budget), groups=scenes)
        while labeller and (rows := interview.questions):
            labels = list(labeller(np.array(rows)))
            if len(labels) != len(rows):
                raise ValueError(f"The labeller gave {len(labels)} labels for {len(rows)} rows.")
            names = names_of(labels, interview.classes, self.literal_labels, self.model_.numbered)
            interview.answer(dict(zip(rows, names, strict=True)))
        answers = interview.transcript.answers
        given = Ledger.without_ids(filter(None, answers.values()))
        self._adopt(interview.finish(), self._ledger + given)
        self.queries_ = np.array(list(answers), dtype=np.int64)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The label of each row.

        Groups without a name are "unnamed group 1", … among text labels, and -2, -3, … (below
        the lowest label, if that is negative) among numbers.
        """
        vectors = self._vectors(X)
        return self._labels()[np.searchsorted(self.model_.codes_known, self.model_.codes(vectors))]

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Calibrated probabilities of `classes_`, supposing that each row is of one of them."""
        vectors = self._vectors(X)
        shares = self.model_.probabilities(vectors)[:, np.argsort(self._labels())].astype(float)
        return shares / shares.sum(axis=1, keepdims=True)

    def novelty(self, X: ArrayLike) -> Floats:
        """How unlike all known classes each row is."""
        vectors = self._vectors(X)
        return self.model_.novelty(vectors)

    def is_novel(self, X: ArrayLike) -> NDArray[np.bool_]:
        """Whether each row's novelty is past the threshold for `false_alarm_rate`."""
        vectors = self._vectors(X)
        return self.model_.is_novel(vectors, self.false_alarm_rate)

    def scan(self, X: ArrayLike, groups: ArrayLike | None = None) -> Scan:
        """Judge the rows together: is nothing new, a new class or a shift? Nothing is learnt.

        `groups` names each row's video or scene. The ids in the result are row numbers.
        """
        vectors = self._vectors(X)
        scenes = group_names(groups, len(vectors))
        return scan_batch(
            self.model_, vectors, false_alarm_rate=self.false_alarm_rate, groups=scenes
        )

    def save(self, folder: Place, candidate: bool = False) -> int:
        """Add this model to a model folder, as `couq fit` does, and return its version."""
        check_is_fitted(self)
        check_rate(self.false_alarm_rate)
        model = replace(self.model_, false_alarm_rate=self.false_alarm_rate)
        with changing(folder, create=True) as transaction:
            return transaction.commit(
                model, self._ledger, "saved from Python", is_fit=True, candidate=candidate
            ).number

    @classmethod
    def load(cls, folder: Place, device: DeviceChoice = "auto", version: int | None = None) -> Self:
        """A version in a model's folder or bucket: by default the current one."""
        stored = ModelFolder(folder)
        number = stored.chosen(version)
        model = stored.load(Backend(resolve_device(device)), number)
        estimator = cls(
            model.method.name,
            settings=model.method.settings.model_dump(),
            false_alarm_rate=model.false_alarm_rate,
            literal_labels=tuple(filter(looks_like_no_label, model.classes)),
            random_state=model.learner.seed,
            device=device,
        )
        estimator.n_features_in_ = model.space.width
        return estimator._adopt(model, Ledger.read(stored, number))

    def _adopt(self, model: Model, ledger: Ledger) -> Self:
        self.model_, self._ledger = model, ledger
        self.classes_ = np.sort(self._labels())
        return self

    def _labels(self) -> NDArray[Any]:
        """The label of each of the model's `codes_known`."""
        model, codes = self.model_, self.model_.codes_known.tolist()
        if not model.numbered:
            return np.array([model.name_of(code) for code in codes])
        numbers = [int(name) for name in model.classes]
        return np.array([numbers[code] if code >= 0 else code + min(0, *numbers) for code in codes])

    def _labelled(
        self,
        vectors: Vectors,
        y: ArrayLike,
        groups: ArrayLike | None,
        known: Sequence[str],
        numbered: bool,
    ) -> tuple[Vectors, list[str], list[str | None] | None]:
        labels = column_or_1d(y, warn=True)
        check_consistent_length(vectors, labels)
        names = names_of(labels, known, self.literal_labels, numbered)
        if not (rows := [row for row, name in enumerate(names) if name is not None]):
            raise ValueError("y holds no label.")
        check_class_count(len({*known, *names} - {None}), "y")
        scenes = group_names(groups, len(vectors))
        if len(rows) < len(names):
            vectors, scenes = vectors[rows], scenes and [scenes[row] for row in rows]
        return vectors, [name for name in names if name is not None], scenes

    def _vectors(self, X: ArrayLike) -> Vectors:
        check_is_fitted(self)
        return validate_data(self, embeddings_of(X), dtype=np.float32, order="C", reset=False)
