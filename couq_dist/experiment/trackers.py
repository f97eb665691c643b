"""A config's `trackers`: where else a sweep's trials are logged."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator


class Tracker(BaseModel):
    """`project` is MLflow's experiment or W&B's project, and by default the sweep's name."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    name: Literal["mlflow", "tensorboard", "wandb"]
    project: str | None = None
    uri: str | None = None
    """MLflow's tracking URI."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_a_safe_uri(self) -> Self:
        if self.uri and self.name != "mlflow":
            raise ValueError(f"{self.name} takes no `uri`. Remove it")
        if self.uri and ("@" in self.uri or "?" in self.uri):
            raise ValueError(
                "`uri` may hold a credential, and a config is stored with its results. "
                "Put it in MLFLOW_TRACKING_URI"
            )
        return self
