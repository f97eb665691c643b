"""Means over seeds, with 95% confidence intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev

from scipy.special import stdtrit

BySeed = Mapping[int, float]


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half the width of Student's interval; None for one seed

    @property
    def bounds(self) -> tuple[float, float]:
        return self.mean - (self.margin or 0), self.mean + (self.margin or 0)

    @property
    def excludes_zero(self) -> bool:
        return self.margin is not None and abs(self.mean) > self.margin


def estimate(by_seed: BySeed) -> Estimate | None:
    values, n = list(by_seed.values()), len(by_seed)
    if n == 0:
        return None
    margin = float(stdtrit(n - 1, 0.975)) * stdev(values) / sqrt(n) if n > 1 else None
    return Estimate(fmean(values), margin)


def difference(ours: BySeed, reference: BySeed) -> BySeed:
    """Seed by seed, so that what a seed's stream does to both methods cancels."""
    return {seed: value - reference[seed] for seed, value in ours.items() if seed in reference}


def average(columns: Sequence[BySeed]) -> BySeed:
    """Over the seeds that every column has: a missing hard data set must not raise the mean."""
    seeds = [seed for seed in columns[0] if all(seed in column for column in columns)]
    return {seed: fmean(column[seed] for column in columns) for seed in seeds}
