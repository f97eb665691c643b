"""A learner whose classes have names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from couq_dist.compute.backend import Backend, Floats, to_host
from couq_dist.compute.linear import normalise
from couq_dist.deploy.copies import distinct_examples
from couq_dist.deploy.space import FeatureSpace
from couq_dist.errors import UserError
from couq_dist.io.parquet import Vectors
from couq_dist.methods import Method
from couq_dist.methods.learner import Learner
from couq_dist.methods.saved import load_learner, save_learner

FALSE_ALARM_RATE = 0.05


def check_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise UserError(f"The false-alarm rate is {rate}. Give a fraction, as 0.05 for 5%.")


class Example(NamedTuple):
    """A sample that shows a person what a class looks like."""

    id: str
    jpeg: bytes | None


@dataclass(frozen=True)
class Model:
    method: Method
    learner: Learner
    backend: Backend
    classes: tuple[str, ...]  # a class's place here is its label for the learner
    space: FeatureSpace
    copy_radius: float  # samples within this cosine distance are near copies
    numbered: bool = False  # the names stand for integers that came from Python
    examples: Mapping[str, Sequence[Example]] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        method: Method,
        vectors: Vectors,
        names: Sequence[str],
        space: FeatureSpace,
        seed: int,
        backend: Backend,
    ) -> Self:
        classes, codes = np.unique(np.array(names, dtype=object), return_inverse=True)
        learner = method.build(seed, backend=backend)
        rows, copy_radius = distinct_examples(vectors, codes)
        learner.fit(backend.put(vectors[rows]), codes[rows])
        return cls(method, learner, backend, tuple(classes), space, copy_radius)

    @classmethod
    def from_bytes(cls, content: bytes, backend: Backend, file: object = "The model") -> Self:
        method, learner, extra = load_learner(content, backend=backend, file=file)
        classes, space = tuple(extra["classes"]), FeatureSpace.model_validate(extra["space"])
        numbered = extra["numbered"] and all(re.fullmatch(r"0|-?[1-9][0-9]*", c) for c in classes)
        return cls(method, learner, backend, classes, space, extra["copy_radius"], numbered)

    def to_bytes(self) -> bytes:
        """All but the examples."""
        extra = {
            "classes": list(self.classes),
            "space": self.space.model_dump(mode="json"),
            "copy_radius": self.copy_radius,
            "numbered": self.numbered,
        }
        return save_learner(self.method, self.learner, extra)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies go through the saved form, so a copy and a reloaded model behave alike."""
        return self.from_bytes, (self.to_bytes(), self.backend)

    def name_of(self, code: int) -> str:
        """Learners predict -2, -3, … for groups that nobody has named."""
        return self.classes[code] if code >= 0 else f"unnamed group {-1 - code}"

    def codes(self, vectors: Vectors) -> NDArray[np.int64]:
        return self.learner.predict(self.backend.put(vectors))

    def predict(self, vectors: Vectors) -> list[str]:
        return [self.name_of(code) for code in self.codes(vectors).tolist()]

    def likeliest_class(self, vector: Vectors) -> str:
        """A class with a name: the nearest exemplar's, where the learner predicts none."""
        if self.learner.classifies and (code := self.codes(vector[None])[0]) >= 0:
            return self.classes[code]
        memory = self.learner.memory
        closeness = to_host(normalise(memory.features) @ self.backend.put(vector))
        return self.classes[
            memory.labels[np.where(memory.labels >= 0, closeness, -np.inf).argmax()]
        ]

    def novelty(self, vectors: Vectors) -> Floats:
        """How unlike all known classes each sample is."""
        return self.learner.novelty(self.backend.put(vectors))

    def threshold(self, false_alarm_rate: float) -> float:
        """The novelty that this share of the known classes' samples exceeds."""
        check_rate(false_alarm_rate)
        return self.learner.novelty_threshold(false_alarm_rate)

    def is_novel(self, vectors: Vectors, rate: float = FALSE_ALARM_RATE) -> NDArray[np.bool_]:
        return self.novelty(vectors) > self.threshold(rate)
