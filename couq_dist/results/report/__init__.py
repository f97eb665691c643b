"""A run's report: one page, with its tables and figures as files beside it."""

import json
import re
from collections.abc import Sequence
from typing import Any

from couq_dist.errors import UserError, suggest
from couq_dist.io.keys import content_key
from couq_dist.io.location import Location, Place
from couq_dist.results.leaderboard import listed
from couq_dist.results.run import Results

FIGURE_FORMATS = ("pdf", "png", "svg")


def write_report(
    run: Place | Location | Results | Sequence[Place | Location],
    output: Place | Location | None = None,
    *,
    reference: str | None = None,
    figure_format: str = "pdf",
    **filters: Any,
) -> Location:
    """Report on runs, finished or not, and return the page's place.

    Parameters
    ----------
    run : a sweep's output folder or URI, a list of them, or `Results`.
    output : the folder to write. By default `report` in the first run's, or for filtered or
        several runs a name that says so, such as `report_seed-0`.
    reference : the method that paired differences are taken from: couq, or else the first.
    figure_format : "pdf", "png" or "svg".
    **filters : those of `Results`.

    Examples
    --------
    >>> write_report(["runs/ours", "runs/baselines"], "paper", seed=[0, 1])  # doctest: +SKIP
    """
    from couq_dist.results.report.drawing import draw
    from couq_dist.results.report.exports import EXPORTS
    from couq_dist.results.report.page import Contents, render_page
    from couq_dist.results.report.sweep import Sweep

    if figure_format not in FIGURE_FORMATS:
        offer = suggest(figure_format, FIGURE_FORMATS)
        raise UserError(f"Figures cannot be written as {figure_format!r}. {offer}")
    if isinstance(run, Sequence) and not isinstance(run, str):
        run = Results(*run)
    results = (run if isinstance(run, Results) else Results(run)).where(**filters)
    contents = Contents(Sweep(results, reference))
    folder = _usual_folder(results) if output is None else Location.of(output)

    files = {"report.html": render_page(contents).encode()}
    for table in contents.tables:
        for suffix, export in EXPORTS.items():
            files[f"tables/{table.file_stem}.{suffix}"] = export(table).encode()
    for chart in contents.figures:
        files |= {f"figures/{name}": content for name, content in draw(chart, figure_format)}
    try:
        _replace_report(folder, files)
    except OSError as error:
        raise UserError(
            f"Cannot write the report to {folder}: {error}. Choose another folder with --output."
        ) from error
    return folder / "report.html"


def _usual_folder(results: Results) -> Location:
    """A report on more or less than one whole run is named so, and leaves that run's alone."""
    first, *others = results.locations
    parts = [f"with-{other.name}" for other in others] + [
        f"{column}-{'+'.join(map(str, listed(values)))}"
        for column, values in sorted(results.filters.items())
    ]
    name = "_".join(["report", *parts])
    if not re.fullmatch(r"[\w.+-]{1,100}", name, re.ASCII):
        name = f"report_{content_key(name)[:8]}"
    return first / name


def _replace_report(folder: Location, files: dict[str, bytes]) -> None:
    """An earlier report's tables and figures must not pass for current. Other files stay."""
    listing = folder / ".report-files.json"
    earlier = set(json.loads(listing.read())) if listing.exists() else set()
    for kind in ("tables", "figures"):
        for file in (folder / kind).children():
            if f"{kind}/{file.name}" in earlier - files.keys():
                file.delete()
    listing.write(json.dumps(list(files)).encode())
    for name, content in files.items():
        (folder / name).write(content)
