"""A chart as plain data, laid out once: the page draws it as SVG, and matplotlib as a file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from math import log

from matplotlib.ticker import MaxNLocator

from couq_dist.results.report.sweep import GridSlice

Values = Sequence[float | None]  # one for each of a panel's positions; None breaks a line

MOST_BANDS = 5  # more would hide one another

BLUE, ORANGE, GREEN, GREY = "#2f6fde", "#e8710a", "#1e9e63", "#7d8590"
_COLOURS = (BLUE, ORANGE, GREEN, "#d93654", "#9257d6", "#14a3b8", "#a0693c", "#e561bd", "#a8a41c")
_DASHES = ((), (4, 2), (1, 1.6), (6, 1.6, 1, 1.6))
_MARKERS = ("o", "s", "^", "D", "v", "P", "X")  # 7 and 4 have no common factor: 28 looks in grey


@dataclass(frozen=True)
class Style:
    colour: str
    dash: Sequence[float] = ()  # in line widths
    marker: str | None = "o"


@dataclass(frozen=True)
class Series:
    name: str
    values: Values
    bands: Sequence[tuple[Values, Values]] = ()
    is_level: bool = False  # one measurement that holds at every position


@dataclass(frozen=True)
class Axis:
    """Positions on a chart are always linear: a logarithmic axis holds logarithms."""

    label: str
    limits: tuple[float, float]
    ticks: Sequence[tuple[float, str]]


@dataclass(frozen=True)
class Panel:
    title: str
    x: Axis
    y: Axis
    positions: Sequence[float]
    position_names: Sequence[str]
    series: Sequence[Series]


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    notes: str
    styles: dict[str, Style]
    panels: Sequence[Panel]
    setting: GridSlice = field(default_factory=GridSlice)
    is_stacked: bool = False  # full-width panels over one x axis
    notices: Sequence[str] = ()  # what a reader of the file alone must know

    @property
    def heading(self) -> str:
        return ", ".join(filter(None, [self.title, self.setting.text]))

    @property
    def file_stem(self) -> str:
        return self.setting.file_stem(self.name)

    @property
    def is_crowded(self) -> bool:
        return not self.is_stacked and len(self.styles) > MOST_BANDS


def styles_of(names: Iterable[str]) -> dict[str, Style]:
    """Lines differ by dash and marker too, for print in grey and for colour-blind readers."""
    looks = map(Style, cycle(_COLOURS), cycle(_DASHES), cycle(_MARKERS))
    return dict(zip(names, looks, strict=False))


def x_axis(label: str, positions: Sequence[float], ticks: Sequence[tuple[float, str]]) -> Axis:
    room = 0.04 * (max(positions) - min(positions)) or 0.5
    return Axis(label, (min(positions) - room, max(positions) + room), ticks)


def budget_positions(budgets: Sequence[float]) -> list[float]:
    """Spaced by ratio, since they are usually doubled. 0, or counts beside shares, have none."""
    have_ratios = min(budgets) > 1 or 0 < min(budgets) <= max(budgets) <= 1
    return [log(budget) if have_ratios else place for place, budget in enumerate(budgets)]


def y_axis(
    label: str, columns: Iterable[Values], within: tuple[float, float], most_ticks: int = 7
) -> Axis:
    """An axis that holds all the values, as far as they are possible."""
    values = [value for column in columns for value in column if value is not None]
    low, high = max(min(values), within[0]), min(max(values), within[1])
    if high - low < 1e-3 * max(abs(high), 1):
        low, high = max(low - 1, within[0]), min(high + 1, within[1])
    room = 0.04 * (high - low)
    low, high = low - room, high + room
    steps = MaxNLocator(most_ticks, steps=[1, 2, 5, 10]).tick_values(low, high)
    ticks = [float(tick) for tick in steps if low <= tick <= high]
    return Axis(label, (low, high), [(tick, f"{tick:zg}".replace("-", "−")) for tick in ticks])
