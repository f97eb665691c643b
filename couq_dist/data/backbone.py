"""Which network embeds the images, and everything about it that decides an embedding."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from couq_dist.data.decoding import FULL_RANGE
from couq_dist.data.source import anchored
from couq_dist.errors import UserError
from couq_dist.io.keys import content_key
from couq_dist.io.location import Place

REVISION = 2  # Raise it when a change to decoding or embedding changes the embeddings.

Precision = Literal["auto", "float32", "float16", "bfloat16", "int8"]
_PRECISIONS = {"cpu": ("float32", "bfloat16", "int8"), "cuda": ("float16", "bfloat16", "float32")}

LOCAL_DIR = "local-dir:"
HUB = "hf-hub:"


class Backbone(BaseModel):
    """The frozen network that embeds images. A bare name stands for `Backbone(name=...)`.

    Parameters
    ----------
    name : any that `timm.create_model` takes, or `swav_resnet50`.
    weights : the path or URI of a checkpoint, in place of the published weights.
    image_size : in place of the weights' own.
    precision : `auto` is float32 on a CPU, and float16 on a GPU.
    multi_block : append what three earlier blocks of a vision transformer saw: 4 times the width.
    white_level : the value that is white in images of more than 8 bits; by default, measured.
    label : its name in results.

    Example
    -------
    >>> Backbone(name="vit_small_patch16_224.dino", multi_block=True).title
    'vit_small_patch16_224.dino+blocks'
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    weights: str | None = None
    image_size: int | None = Field(default=None, ge=8, le=2048)
    precision: Precision = "auto"
    multi_block: bool = False
    white_level: int | None = Field(default=None, ge=1, le=FULL_RANGE)
    label: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @property
    def title(self) -> str:
        """Its name in results."""
        return self.label or self.name + ("+blocks" if self.multi_block else "")

    def anchored(self, folder: Place) -> Self:
        """The same backbone, with relative paths taken from `folder`."""
        name = self.name
        if name.startswith(LOCAL_DIR):
            name = LOCAL_DIR + anchored(name.removeprefix(LOCAL_DIR), folder)
        weights = self.weights and anchored(self.weights, folder)
        return self.model_copy(update={"name": name, "weights": weights})

    def on(self, device: str) -> Self:
        """The same backbone with `auto` resolved: float32 on a CPU, and float16 on a GPU."""
        offered = _PRECISIONS[device]
        if self.precision == "auto":
            return self.model_copy(update={"precision": offered[0]})
        if self.precision not in offered:
            raise UserError(
                f"Backbone {self.title!r}: precision {self.precision} does not run on {device}. "
                f"Choose from auto, {', '.join(offered)}."
            )
        return self


DEFAULT_BACKBONE = Backbone(name="vit_small_patch16_224.dino")


class Transform(BaseModel):
    """The evaluation transform that belongs to a set of weights, in timm's terms."""

    model_config = ConfigDict(frozen=True)

    input_size: tuple[int, int, int]
    interpolation: str
    crop_pct: float
    crop_mode: str
    mean: tuple[float, ...]
    std: tuple[float, ...]


class Recipe(BaseModel):
    """A backbone with nothing left open. Its keys are the same on every machine."""

    model_config = ConfigDict(frozen=True)

    backbone: Backbone
    architecture: str
    weights: str
    """The tag of timm's published weights, or the digest of any others."""
    transform: Transform

    @property
    def space(self) -> str:
        """Equal for embeddings that may be compared, whatever their precision."""
        parts = [self.architecture, self.weights, self.transform.model_dump()]
        # An option joins the key only where it is used, so that stored embeddings keep theirs.
        if self.backbone.white_level not in (None, FULL_RANGE):
            parts.append({"white_level": self.backbone.white_level})
        if self.backbone.multi_block:
            parts.append("multi_block")
        return content_key(*parts)

    @property
    def key(self) -> str:
        """Equal for embeddings that may stand in for each other."""
        return content_key(self.space, self.backbone.precision, REVISION)
