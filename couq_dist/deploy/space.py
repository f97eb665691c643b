"""Which backbone a model's features came from, so that it can refuse any other's."""

from pydantic import BaseModel

from couq_dist.data.backbone import Backbone
from couq_dist.errors import UserError


class FeatureSpace(BaseModel):
    """As much as is known: a table from another tool says nothing but its width."""

    width: int | None = None  # unknown until an image has been embedded
    backbone: Backbone | None = None
    key: str | None = None  # of the weights and the transform, where this package embedded

    def admit(self, other: "FeatureSpace", origin: str) -> None:
        """Raise unless the features of `origin`, in the space `other`, suit a model in this one."""
        if self.backbone and not other.backbone:
            raise UserError(
                f"{origin} does not say which backbone made it, and the model needs features of "
                f"{self.backbone.name}. If they are, confirm it: --backbone {self.backbone.name}"
            )
        if self.key and other.key:
            differs = self.key != other.key
        else:
            differs = bool(self.backbone and other.backbone and self._name != other._name)
        if differs or other.width not in (None, self.width):
            alike = str(self).startswith(str(other))
            found = "other weights or preprocessing" if alike else other
            raise UserError(
                f"The model was fitted on features of {self}, but {origin} has those of {found}. "
                "Give it the images, or features from the model's backbone, or fit a new model."
            )

    @property
    def _name(self) -> str | None:
        return self.backbone.name.removeprefix("hf-hub:timm/") if self.backbone else None

    def __str__(self) -> str:
        size = self.backbone and self.backbone.image_size
        at_size = f" at {size} pixels" if size else ""
        level = self.backbone and self.backbone.white_level
        at_size += f" with --white-level {level}" if level else ""
        at_size += " with --multi-block" if self.backbone and self.backbone.multi_block else ""
        wide = f" ({self.width} wide)" if self.width else ""
        return f"{self._name or 'an unnamed backbone'}{at_size}{wide}"
