"""The settings that every method takes."""

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    buffer: int = Field(default=2500, ge=2)

    @property
    def upper_bound(self) -> bool:
        """Whether the method is declared exempt from the budget."""
        return False
