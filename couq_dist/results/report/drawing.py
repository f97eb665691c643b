"""A chart as files for print, each one column of a paper wide, so that nothing is scaled down."""

import io
from collections.abc import Callable, Iterator, Sequence
from math import ceil

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from couq_dist.results.report.charts import Chart, Panel, Style
from couq_dist.results.report.fonts import fonts_for

_WIDTH, _PANEL_HEIGHT, _LINE_HEIGHT = 3.25, 1.55, 0.14  # inches
_PANELS_A_FILE = 3
_CHARACTERS_ACROSS = 52
_LEGEND_KEY = 9  # characters' worth of room

_LOOK = {
    "text.parse_math": False,  # a name with $ in it stays a name
    "text.usetex": False,
    "pdf.fonttype": 42,  # venues refuse Type 3 fonts
    "font.size": 7,
    "figure.titlesize": 7.5,
    "axes.titlesize": 7,
    "axes.titlelocation": "left",
    "axes.titlepad": 3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa1ab",
    "axes.axisbelow": True,
    "xtick.color": "#4a515c",
    "ytick.color": "#4a515c",
    "grid.color": "#e6e8ec",
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "legend.columnspacing": 1,
    "legend.labelspacing": 0.3,
    "savefig.bbox": "tight",  # unusually wide letters widen the file, and are not cut
    "savefig.pad_inches": 0.01,
}


def draw(chart: Chart, file_format: str) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content. A chart of many panels goes on in `_part-2`, and so on."""
    for part, figure in enumerate(figures(chart), 1):
        content = io.BytesIO()
        with matplotlib.rc_context(_LOOK):  # type: ignore[arg-type]
            figure.savefig(content, format=file_format, dpi=300)
        suffix = f"_part-{part}" if part > 1 else ""
        yield f"{chart.file_stem}{suffix}.{file_format}", content.getvalue()


def figures(chart: Chart) -> list[Figure]:
    titles = [panel.title for panel in chart.panels]
    fonts = fonts_for([chart.heading, *chart.notices, *chart.styles, *titles])

    def fitted(text: str, margin: int) -> str:
        lines = Text(text.translate(fonts.spelling)).wrap(Console(), _CHARACTERS_ACROSS - margin)
        return "\n".join(line.plain.rstrip() for line in lines)

    starts = range(0, len(chart.panels), _PANELS_A_FILE)
    with matplotlib.rc_context(_LOOK | {"font.family": fonts.families}):  # type: ignore[arg-type]
        return [_figure(chart, chart.panels[at : at + _PANELS_A_FILE], fitted) for at in starts]


def _figure(chart: Chart, panels: Sequence[Panel], fitted: Callable[[str, int], str]) -> Figure:
    heading = "\n".join(fitted(text, 0) for text in (chart.heading, *chart.notices))
    titles = [fitted(panel.title, 6) for panel in panels]
    names = [fitted(name, _LEGEND_KEY) for name in chart.styles]
    longest = max(cell_len(line) for name in names for line in name.splitlines())
    across = max(1, min(len(names), (_CHARACTERS_ACROSS + 4) // (longest + _LEGEND_KEY)))
    lines = _lines([heading, *titles]) + ceil(_lines(names) / across) + 2
    height = len(panels) * (_PANEL_HEIGHT + 0.4 * chart.is_crowded) + lines * _LINE_HEIGHT

    figure = Figure((_WIDTH, height), layout="constrained")
    for index, (panel, title) in enumerate(zip(panels, titles, strict=True), 1):
        axes = figure.add_subplot(len(panels), 1, index, title=title)
        _draw_panel(axes, panel, chart)
    axes.set_xlabel(panels[-1].x.label)
    figure.suptitle(heading)
    keys = [_line(style) for style in chart.styles.values()]
    figure.legend(keys, names, loc="outside lower center", ncols=across)
    return figure


def _lines(texts: Sequence[str]) -> int:
    return sum(1 + text.count("\n") for text in texts)


def _draw_panel(axes: Axes, panel: Panel, chart: Chart) -> None:
    for series in reversed(panel.series):
        style = chart.styles[series.name]
        for band in [] if chart.is_crowded else series.bands:
            low, high = np.array(band, dtype=float)
            axes.fill_between(panel.positions, low, high, color=style.colour, alpha=0.14, lw=0)
        line = _line(style)
        line.set_data(panel.positions, np.array(series.values, dtype=float))
        axes.add_line(line)
    widest = max(len(text) for _, text in panel.x.ticks)
    every = ceil(len(panel.x.ticks) * (widest + 2) / (_CHARACTERS_ACROSS - 8))
    for axis, ticks in ((axes.xaxis, panel.x.ticks[::every]), (axes.yaxis, panel.y.ticks)):
        axis.set_ticks([at for at, _ in ticks], [text for _, text in ticks])
    axes.set(xlim=panel.x.limits, ylim=panel.y.limits, ylabel=panel.y.label)
    axes.grid(axis="y")


def _line(style: Style) -> Line2D:
    return Line2D([], [], color=style.colour, linestyle=(0, style.dash), marker=style.marker or "")
