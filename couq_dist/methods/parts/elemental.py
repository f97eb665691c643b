"""Elemental scores: a model of each class, and a sample's distance from it."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
from array_api_compat import array_namespace
from pydantic import Field

from couq_dist.compute.backend import Array, Flags, Floats, Ints, to_host
from couq_dist.compute.fitter import Fitter
from couq_dist.compute.linear import rows_by_label, whitening
from couq_dist.compute.subspaces import Subspace, reconstruction_errors
from couq_dist.methods.parts.memory import Memory
from couq_dist.methods.parts.settings import Settings
from couq_dist.methods.parts.state import Stateful

_MAHALANOBIS_STRENGTH = 10.0


class ElementalSettings(Settings):
    score: Literal["fre", "mahalanobis"] = "fre"
    old_variance: float = Field(default=0.4, ge=0, lt=1)
    new_variance: float = Field(default=0.4, ge=0, lt=1)
    validation_share: float = Field(default=0.2, gt=0, le=0.5)


class Subspaces(Stateful):
    """A list of subspaces that can be saved."""

    kept = ("means", "bases", "ranks")

    def __init__(self, subspaces: Sequence[Subspace] = ()) -> None:
        self.ranks: Ints = np.array([len(subspace.basis) for subspace in subspaces], np.int64)
        if subspaces:
            xp = array_namespace(subspaces[0].mean)
            self.means = xp.stack([subspace.mean for subspace in subspaces])
            self.bases = xp.concat([subspace.basis for subspace in subspaces])

    def __len__(self) -> int:
        return len(self.ranks)

    def listed(self) -> list[Subspace]:
        ends = np.cumsum(self.ranks)
        return [
            Subspace(self.means[index], self.bases[end - rank : end])
            for index, (rank, end) in enumerate(zip(self.ranks, ends, strict=True))
        ]


class ClassModels(Stateful):
    """The subspaces of the classes before the latest task, and of that task's own.

    The Mahalanobis distance is the same error at rank 0, after whitening by the covariance
    within task 0's classes.
    """

    kept: ClassVar[tuple[str, ...]] = ("old", "new", "settled", "whitener")

    def __init__(self, settings: ElementalSettings, fitter: Fitter) -> None:
        self.settings, self.fitter = settings, fitter
        self.old = Subspaces()
        self.new = Subspaces()
        self.settled = Subspaces()  # `new` as it will join `old`: less its validation samples
        self.whitener: Array = None

    def _space(self, features: Array) -> Array:
        return features if self.whitener is None else features @ self.whitener

    def _fit(self, features: Array, labels: Ints, variance: float) -> Subspaces:
        groups = [self._space(features[rows]) for rows in rows_by_label(labels).values()]
        return Subspaces(self.fitter.subspaces(groups, variance if self.whitener is None else 0))

    def start(self, features: Array, labels: Ints, rng: np.random.Generator) -> Flags:
        if self.settings.score == "mahalanobis":
            groups = (features[rows] for rows in rows_by_label(labels).values())
            scatter = sum((own := group - group.mean(axis=0)).T @ own for group in groups)
            self.whitener = whitening(scatter, _MAHALANOBIS_STRENGTH)
        return self.settle(features, labels, rng)

    def begin_task(self) -> None:
        self.old = Subspaces(self.old.listed() + self.settled.listed())
        self.new, self.settled = Subspaces(), Subspaces()

    def fit_new(self, features: Array, labels: Ints) -> None:
        """One subspace for each label, in rising order."""
        self.new = self._fit(features, labels, self.settings.new_variance)

    def settle(self, features: Array, labels: Ints, rng: np.random.Generator) -> Flags:
        """Fit these classes for the tasks to come; return the samples held out to validate on."""
        held_out = np.zeros(len(labels), bool)
        for rows in rows_by_label(labels).values():
            count = int(self.settings.validation_share * len(rows)) or min(len(rows) - 1, 1)
            held_out[rng.choice(rows, count, replace=False)] = True
        fitted = np.flatnonzero(~held_out)
        self.settled = self._fit(features[fitted], labels[fitted], self.settings.old_variance)
        return held_out

    def _nearest(self, features: Array, subspaces: list[Subspace]) -> Floats:
        return to_host(reconstruction_errors(self._space(features), subspaces, nearest_only=True))

    def old_error(self, features: Array) -> Floats:
        """S⁰(u) = min over the old classes j of FRE_j(u)."""
        return self._nearest(features, self.old.listed())

    def known_error(self, features: Array) -> Floats:
        return self._nearest(features, self.old.listed() + self.settled.listed())

    def ratio(self, features: Array, old_error: Floats, assigned: Ints | None = None) -> Floats:
        """Sⁱ(u) = S⁰(u) / FRE_m(u), m being the new subspace `assigned` to u; S⁰ without one."""
        if not self.new:
            return old_error
        errors = to_host(reconstruction_errors(self._space(features), self.new.listed()))
        return old_error / errors[np.arange(len(errors)), 0 if assigned is None else assigned]


def validation_samples(memory: Memory) -> Array:
    """The exemplars that no subspace was fitted to; all of them if each class had one sample."""
    return memory.features[np.flatnonzero(memory.held_out | ~memory.held_out.any())]
