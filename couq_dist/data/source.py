"""Where a data set comes from, as a config or a command names it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, PositiveInt, model_validator

from couq_dist.data.names import label_text
from couq_dist.io.location import Place

Builtin = Literal[
    "digits", "eurosat", "cifar100", "cifar100_fine", "places", "plants", "imagenet21k_ood"
]
BUILTINS: tuple[Builtin, ...] = get_args(Builtin)


def anchored(place: str, folder: Place) -> str:
    """A URI as it is, or a path made absolute by taking it from `folder`."""
    return place if "://" in place else str(Path(folder, Path(place).expanduser()).absolute())


class Source(BaseModel):
    """Images or embeddings, and which of them to use. Nothing is read until it is opened.

    Parameters
    ----------
    path : a folder, archive, manifest or table, or its URI. With `builtin`, that set's folder.
    builtin : a data set by name.
    id_column, label_column, image_column, embedding_column : where they have no usual names.
    group_column : each sample's video track or scene, whose frames are held out together.
    literal_labels : classes as they are written, though they look like none or like another.
    classes, splits : keep only these.
    max_per_class : the most samples to take of each class in each split.

    Example
    -------
    >>> Source(path="pets.csv", label_column="breed", splits=["train"]).splits
    ('train',)
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)
    reads_labels: ClassVar[bool] = True
    may_hold_one_class: ClassVar[bool] = False

    path: str | None = None
    builtin: Builtin | None = None

    id_column: str | None = None
    label_column: str | None = None
    image_column: str | None = None
    embedding_column: str | None = None
    group_column: str | None = None

    literal_labels: tuple[str, ...] = ()

    classes: tuple[str, ...] | None = None
    splits: tuple[Literal["train", "validation", "test"], ...] | None = None
    max_per_class: PositiveInt | None = None

    @model_validator(mode="after")
    def _has_an_origin(self) -> Self:
        if not self.path and not self.builtin:
            raise ValueError(f"give a `path`, or a `builtin`: one of {', '.join(BUILTINS)}")
        return self

    @classmethod
    def of(cls, source: "Place | Source", **fields: Any) -> "Source":
        """A path, a URI, or the name of a built-in data set where no file has that name."""
        if isinstance(source, Source):
            return source.model_copy(update=fields)
        if source in BUILTINS and not Path(source).exists():
            return cls.model_validate({"builtin": source, **fields})
        return cls(path=anchored(os.fspath(source), "."), **fields)

    def anchored(self, folder: Place) -> Self:
        """The same source, with a relative path taken from `folder`."""
        return self.model_copy(update={"path": self.path and anchored(self.path, folder)})

    def unlabelled(self) -> "Source":
        """The same samples, without a look at any column of labels, unless labels choose them."""
        is_chosen = self.builtin or self.classes or self.max_per_class
        fields = self.model_dump(include=Source.model_fields.keys() - {"label_column"})
        return self if is_chosen else _Unlabelled(**fields)

    def for_classes(self, classes: Iterable[str]) -> "Source":
        """The same samples for a model that has these classes, and may be given only one more."""
        fields = self.model_dump(include=set(Source.model_fields))
        return _Addition.model_validate(
            fields | {"literal_labels": (*self.literal_labels, *classes)}
        )

    @property
    def confirmed_classes(self) -> set[str]:
        """The names that the user has said are classes."""
        return set(filter(None, map(label_text, (*self.literal_labels, *(self.classes or ())))))

    @property
    def origin(self) -> str:
        """How messages name it."""
        return str(self.builtin or self.path)


class _Unlabelled(Source):
    reads_labels = False


class _Addition(Source):
    may_hold_one_class = True
