"""What all protocols share: the order of the classes, and the parts of each class."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from couq_dist.compute.backend import Ints
from couq_dist.errors import UserError, suggest
from couq_dist.io.settings import quoted


def seeded(seed: int, purpose: str, *more: int) -> np.random.Generator:
    """A generator for each purpose, so that one setting leaves the other draws as they were."""
    return np.random.default_rng([seed, *purpose.encode(), *more])


@dataclass(frozen=True)
class Split:
    """What a protocol draws from. Classes are codes, and samples are rows of the data set.

    Attributes
    ----------
    arrivals
        The classes that each task brings, from task 0 on.
    arriving, holdout
        Each class's rows outside the test set, in two parts, shuffled by the seed.
    """

    arrivals: Sequence[Ints]
    arriving: Mapping[int, Ints]
    holdout: Mapping[int, Ints]
    seed: int

    def known_before(self, task: int) -> Ints:
        """The classes of all earlier tasks."""
        return np.concatenate(self.arrivals[:task])

    def rng(self, purpose: str, *more: int) -> np.random.Generator:
        """A generator that depends on the seed and on these arguments alone."""
        return seeded(self.seed, purpose, *more)


def _count_or(what: str) -> WrapValidator:
    """One message for a union, in place of one for each of its members."""

    def check(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"give a count from 1, or {what}, not {quoted(value)}") from None

    return WrapValidator(check)


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice. List it once")
    return names


Names = Annotated[tuple[str, ...], AfterValidator(_distinct)]


class BaseProtocol(BaseModel, ABC):
    """A protocol's settings, as fields, and its way to fill the pools.

    A subclass implements `pools`. Its fields become keys of a data set in a config.

    Example
    -------
    >>> class OnlyNew(BaseProtocol):
    ...     def pools(self, split):
    ...         for classes in split.arrivals[1:]:
    ...             yield np.concatenate([split.arriving[label] for label in classes])
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )
    # Whether accuracy matches all predicted labels to the classes, and not only unnamed groups.
    matches_all_labels: ClassVar[bool] = False

    initial_classes: Annotated[
        PositiveInt | Annotated[Names, Field(min_length=1)], _count_or("a list of distinct names")
    ]
    increment: Annotated[
        PositiveInt | Annotated[tuple[PositiveInt, ...], Field(min_length=1)],
        _count_or("a list of such counts"),
    ]
    class_order: Names = ()
    evaluation: Literal["test", "validation"] = "test"
    test_share: float = Field(default=0.2, gt=0, lt=1)
    holdout_share: float = Field(default=0.35, gt=0, lt=1)
    long_tail: float = Field(default=1.0, ge=1)
    quiet_tasks: int = Field(default=0, ge=0, le=100)
    label_noise: float = Field(default=0.0, ge=0, lt=1)
    drift: float = Field(default=0.0, ge=0)
    shared_drift: float = Field(default=0.0, ge=0)

    @abstractmethod
    def pools(self, split: Split) -> Iterator[Ints]:
        """The rows of each task after the first, shuffled."""

    def start(self, split: Split) -> Ints:
        """The labelled rows of task 0."""
        return np.concatenate([split.arriving[label] for label in split.arrivals[0]])

    @property
    def largest_increment(self) -> int:
        return self.increment if isinstance(self.increment, int) else max(self.increment)

    def arrivals(self, shuffled: Ints, codes: Mapping[str, int]) -> list[Ints]:
        """The classes of each task: first those that are named, then the rest as `shuffled`."""
        initial = self.initial_classes
        named = {
            "initial_classes": () if isinstance(initial, int) else initial,
            "class_order": self.class_order,
        }
        for field, names in named.items():
            for name in names:
                if name not in codes:
                    raise UserError(f"{field}: there is no class {name!r}. {suggest(name, codes)}")
        first = [codes[name] for names in named.values() for name in names]
        order = np.array(list(dict.fromkeys([*first, *shuffled.tolist()])), np.int64)
        sizes = self._task_sizes(initial if isinstance(initial, int) else len(initial), len(order))
        return np.split(order, np.cumsum(sizes))[:-1]

    def _task_sizes(self, initial: int, classes: int) -> list[int]:
        left, step = classes - initial, self.increment
        if left < 1:
            raise UserError(
                f"initial_classes: {initial} leaves none of the {classes} classes to be new. "
                "Lower it."
            )
        if (wanted := step if isinstance(step, int) else sum(step)) > left:
            raise UserError(
                f"increment: {wanted}{'' if isinstance(step, int) else ' in all'} is more than the "
                f"{left} classes that follow the initial ones. Lower it, or initial_classes."
            )
        steps = [step] * -(-left // step) if isinstance(step, int) else step
        return [initial, *(size for step in steps for size in (step, *[0] * self.quiet_tasks))]
