"""A config's `search` section: which settings to tune, and over what."""

from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    model_validator,
)


class Range(BaseModel):
    """The values from `low` to `high`, or a list of `choices`. Whole ends give whole values."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    choices: tuple[bool | int | float | str | None, ...] = ()

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if self.choices and self.low is None and self.high is None:
            return self
        if self.choices or self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("give a list of values, or {low: …, high: …} with low below high")
        if self.log and self.low <= 0:
            raise ValueError("a range with `log` must lie above 0")
        return self

    @property
    def extremes(self) -> tuple[Any, ...]:
        """The values that a method must accept if it is to accept all."""
        return self.choices or (self.low, self.high)


def _as_range(value: Any) -> Any:
    return {"choices": value} if isinstance(value, list | tuple) else value


Ranges = Annotated[dict[str, Annotated[Range, BeforeValidator(_as_range)]], Field(min_length=1)]


class Search(BaseModel):
    """Tune methods' settings on validation streams, before the grid runs."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    ranges: dict[str, Ranges] = Field(min_length=1)
    """By a method's label, and then by setting."""
    measure: str = "accuracy"
    candidates: int = Field(default=20, ge=1, le=1000)
    at_once: int = Field(default=4, ge=1)
    seeds: tuple[NonNegativeInt, ...] = Field(default=(100, 101, 102), min_length=1)
