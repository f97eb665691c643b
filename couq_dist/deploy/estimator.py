"""Deployment on arrays, in scikit-learn's manner."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from couq_dist.compute.backend import Backend, DeviceChoice, Floats, resolve_device
from couq_dist.deploy.labelling.interview import Interview, Transcript
from couq_dist.deploy.model import FALSE_ALARM_RATE, Model
from couq_dist.deploy.space import FeatureSpace
from couq_dist.deploy.versions import ModelFolder
from couq_dist.io.location import Place
from couq_dist.io.parquet import Vectors
from couq_dist.methods import resolve

Labeller = Callable[[NDArray[np.int64]], Sequence[Any]]


def _name(label: Any, numbered: bool) -> str:
    if isinstance(label, str) == numbered:
        kind = "integers" if numbered else "text"
        raise ValueError(f"The label {label!r} does not go with the others, which are {kind}.")
    if numbered and not float(label).is_integer():
        raise ValueError(f"The label {label!r} is not an integer. Give None for an unknown label.")
    return str(int(label) if numbered else label)


class OpenWorldClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that flags samples of unknown classes, and learns them from a few labels.

    Parameters
    ----------
    method : any of the package's methods, or "my_module:MyLearner".
    settings : that method's settings.
    false_alarm_rate : the share of known classes' samples that `is_novel` flags.
    random_state : the seed of the learner, in `fit` and in every `adapt`.
    device : where the learner computes. Arguments and results are NumPy arrays either way.

    Attributes
    ----------
    classes_ : (n_classes,) the labels learnt so far, sorted.
    queries_ : (n_queries,) the rows of the latest pool whose labels were asked for.
    """

    def __init__(
        self,
        method: str = "propagation",
        *,
        settings: Mapping[str, Any] | None = None,
        false_alarm_rate: float = FALSE_ALARM_RATE,
        random_state: int | np.random.RandomState | None = 0,
        device: DeviceChoice = "auto",
    ) -> None:
        self.method = method
        self.settings = settings
        self.false_alarm_rate = false_alarm_rate
        self.random_state = random_state
        self.device = device

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the known classes from features (n, d) and labels (n,), forgetting all else."""
        vectors, labels = validate_data(self, X, y, dtype=np.float32, order="C")
        check_classification_targets(labels)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        method = resolve(self.method, self.settings or {})
        backend = Backend(resolve_device(self.device))
        numbered = not isinstance(labels[0], str)
        names = [_name(label, numbered) for label in labels]
        space = FeatureSpace(width=vectors.shape[1])
        model = Model.fit(method, vectors, names, space, int(seed), backend)
        return self._adopt(replace(model, numbered=numbered))

    def adapt(self, X: ArrayLike, labeller: Labeller | None = None, budget: int = 0) -> Self:
        """Find and learn what is new in an unlabelled pool (n, d).

        `labeller` is called once a round with rows of X, `budget` of them at most in all, and
        returns their labels, or None for each that it does not know. With a budget of 0, what is
        new is grouped without being named. If the labeller raises, the model stays as it was.
        """
        pool = self._vectors(X)
        check_scalar(budget, "budget", Integral, min_val=0)
        if budget and labeller is None:
            raise ValueError(f"A budget of {budget} needs a labeller to answer the queries.")
        interview = Interview(self.model_, pool, Transcript(budget=budget))
        while labeller and (rows := interview.questions):
            labels = list(labeller(np.array(rows)))
            if len(labels) != len(rows):
                raise ValueError(f"The labeller gave {len(labels)} labels for {len(rows)} rows.")
            numbered = self.model_.numbered
            names = [None if label is None else _name(label, numbered) for label in labels]
            interview.answer(dict(zip(rows, names, strict=True)))
        self._adopt(interview.finish())
        self.queries_ = np.array(list(interview.transcript.answers), dtype=np.int64)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The label of each row.

        Groups without a name are "unnamed group 1", … among text labels, and -2, -3, … (below
        the lowest label, if that is negative) among numbers.
        """
        vectors = self._vectors(X)
        codes, places = np.unique(self.model_.codes(vectors), return_inverse=True)
        return np.array([self._label(code) for code in codes.tolist()])[places]

    def novelty(self, X: ArrayLike) -> Floats:
        """How unlike all known classes each row is."""
        vectors = self._vectors(X)
        return self.model_.novelty(vectors)

    def is_novel(self, X: ArrayLike) -> NDArray[np.bool_]:
        """Whether each row's novelty is past the threshold for `false_alarm_rate`."""
        vectors = self._vectors(X)
        return self.model_.is_novel(vectors, self.false_alarm_rate)

    def save(self, folder: Place) -> int:
        """Add this model to a model folder, as `couq fit` does, and return its version."""
        check_is_fitted(self)
        return ModelFolder(folder).save(self.model_, "saved from Python").number

    @classmethod
    def load(cls, folder: Place, device: DeviceChoice = "auto") -> Self:
        """The current version in a model folder."""
        model = ModelFolder(folder).load(Backend(resolve_device(device)))
        settings = model.method.settings.model_dump()
        estimator = cls(model.method.name, settings=settings, device=device)
        estimator.n_features_in_ = model.space.width
        return estimator._adopt(model)

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        self.classes_ = np.unique([self._label(code) for code in range(len(model.classes))])
        return self

    def _label(self, code: int) -> int | str:
        if not self.model_.numbered:
            return self.model_.name_of(code)
        if code >= 0:
            return int(self.model_.classes[code])
        return code + min(0, *map(int, self.model_.classes))

    def _vectors(self, X: ArrayLike) -> Vectors:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float32, order="C", reset=False)
