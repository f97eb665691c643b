"""The estimator's arguments, as people hold them in Python."""

from collections.abc import Collection, Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import column_or_1d

from couq_dist.data.names import class_names, label_text
from couq_dist.deploy.model import INTEGER
from couq_dist.io import columns


def embeddings_of(X: ArrayLike) -> ArrayLike:
    """A data frame's column of embeddings as an array (n, d). Anything else stays as it is."""
    frame = X.to_frame() if isinstance(X, pd.Series) else X
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        return X
    first = frame.iloc[0].to_dict()
    holding = {str(name): name for name, cell in first.items() if np.ndim(cell) == 1}
    if not holding:
        return X
    found = columns.find_column(list(holding), columns.EMBEDDING)
    if not found and len(holding) > 1:
        raise ValueError(f"X has arrays in {', '.join(holding)}. Give the column of embeddings.")
    cells = frame[holding[found or next(iter(holding))]]
    shapes = [np.shape(cell) for cell in cells]
    if odd := [row for row, shape in enumerate(shapes) if shape != shapes[0]]:
        raise ValueError(f"Row {odd[0]} of X has no embedding of {shapes[0][0]} values.")
    return np.stack(cells.tolist())


def holds_numbers(y: ArrayLike) -> bool:
    if y is None:
        raise ValueError("OpenWorldClassifier requires y to be passed, but the target y is None.")
    return not any(isinstance(label, str | bytes) for label in np.ravel(np.asarray(y)).tolist())


def names_of(
    labels: Iterable[Any], classes: Sequence[str], literal: Collection[Any], numbered: bool
) -> list[str | None]:
    """Each label's class, by the rules that files have. `numbered` classes are integers."""
    values = [int(label) if isinstance(label, bool | np.bool_) else label for label in labels]
    distinct = {value for value in set(values) if not pd.isna(value)}
    known = [*classes, *filter(None, map(label_text, literal))]
    if numbered and not classes and distinct <= {-1, 0, 1}:
        known.append("-1")  # a sign, where among other integers it marks a row as unlabelled
    values = [value if value in distinct else None for value in values]
    names = class_names(values, known, "y", confirm="literal_labels=[{}]")
    takes_numbers = all(map(INTEGER.fullmatch, classes))
    for value, name in dict(zip(values, names, strict=True)).items():
        if name is None:
            continue
        if numbered and isinstance(value, Real) and not INTEGER.fullmatch(name):
            raise ValueError(f"Unknown label type: continuous. {value!r} is not an integer.")
        if not (INTEGER.fullmatch(name) if numbered else isinstance(value, str) or takes_numbers):
            kind = "integers" if numbered else "text"
            raise ValueError(f"The label {value!r} does not go with the others, which are {kind}.")
    return names


def group_names(groups: ArrayLike | None, count: int) -> list[str | None] | None:
    if groups is None:
        return None
    if len(values := column_or_1d(groups)) != count:
        raise ValueError(f"`groups` has {len(values)} values for {count} rows.")
    return [None if pd.isna(value) else label_text(value) for value in values]
