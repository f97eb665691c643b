"""Whether a change has cost the old classes anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from couq_dist.compute.backend import Flags, Ints
from couq_dist.compute.linear import rows_by_label
from couq_dist.deploy.model import Model
from couq_dist.deploy.reference import content_keys
from couq_dist.io.text import printable
from couq_dist.methods.parts.labels import SKIP

_LEAST_FALL, _SIGNIFICANCE = 0.02, 0.05


class Fall(NamedTuple):
    """A class's accuracy before and after."""

    name: str
    before: float
    after: float

    def __str__(self) -> str:
        return f"{printable(self.name)} from {self.before:.1%} to {self.after:.1%}"


@dataclass(frozen=True)
class HeldOut:
    """The mean accuracy of the classes that two models share, on the same samples."""

    before: float
    after: float
    fell: list[Fall]

    def __str__(self) -> str:
        accuracy = f"Old classes, held out: {self.before:.1%} before, {self.after:.1%} after."
        return f"{accuracy}\n{falls_text(self.fell)}"


def falls_text(fell: Sequence[Fall]) -> str:
    return f"Fell: {', '.join(map(str, fell))}." if fell else "No class fell by more than chance."


def compare(before: Model, after: Model) -> HeldOut | None:
    """On the samples that people labelled and both models keep, each judged by a fit without it.

    None if there are none, as with a method that only detects.
    """
    (old_rows, old_keys), (new_rows, new_keys) = _judged(before), _judged(after)
    _, old, new = np.intersect1d(old_keys, new_keys, return_indices=True)
    old, new = old_rows[old], new_rows[new]
    is_uncorrected = before.reference.codes[old] == after.reference.codes[new]
    old, new = old[is_uncorrected], new[is_uncorrected]
    if not len(codes := before.reference.codes[old]):
        return None
    was_right = before.calibration.predicted[old] == codes
    is_right = after.calibration.predicted[new] == codes
    return paired(before.classes, codes, was_right, is_right)


def paired(names: Sequence[str], codes: Ints, was_right: Flags, is_right: Flags) -> HeldOut:
    """A class fell if it lost two points, and more samples than chance would take from any.

    That is McNemar's exact test, with Bonferroni's correction. A class too small for it to tell
    falls by losing half its samples.
    """
    from scipy.special import bdtr

    classes, fell, level = [], [], _SIGNIFICANCE / len(np.unique(codes))
    for code, rows in rows_by_label(codes).items():
        was, now = was_right[rows], is_right[rows]
        classes.append(own := Fall(names[code], float(was.mean()), float(now.mean())))
        lost, gained = int(np.sum(was & ~now)), int(np.sum(now & ~was))
        fall = (lost - gained) / len(rows)
        is_significant = fall >= _LEAST_FALL and bdtr(gained, lost + gained, 0.5) < level
        if is_significant or (fall >= 0.5 and lost > 1):
            fell.append(own)
    before, after = np.mean([own[1:] for own in classes], axis=0).tolist()
    return HeldOut(before, after, sorted(fell, key=lambda own: own.after - own.before))


def _judged(model: Model) -> tuple[Ints, np.ndarray]:
    reference = model.reference
    is_judged = reference.is_given & (reference.codes >= 0) & (model.calibration.predicted != SKIP)
    return np.flatnonzero(is_judged), content_keys(reference.vectors[is_judged])
