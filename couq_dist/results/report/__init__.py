"""A run's report: one page, with its tables and figures as files beside it."""

import json
from typing import Any

from couq_dist.errors import UserError, suggest
from couq_dist.io.location import Location, Place
from couq_dist.results.run import Results

FIGURE_FORMATS = ("pdf", "png", "svg")


def write_report(
    run: Place | Location | Results,
    output: Place | Location | None = None,
    *,
    reference: str | None = None,
    figure_format: str = "pdf",
    **filters: Any,
) -> Location:
    """Report on a run, finished or not, in `output` (RUN/report by default). Returns the page.

    Paired differences are taken from the method `reference`: couq, or else the run's first.
    Filters are those of `Results`.
    """
    from couq_dist.results.report.drawing import draw
    from couq_dist.results.report.exports import EXPORTS
    from couq_dist.results.report.page import Contents, render_page
    from couq_dist.results.report.sweep import Sweep

    if figure_format not in FIGURE_FORMATS:
        offer = suggest(figure_format, FIGURE_FORMATS)
        raise UserError(f"Figures cannot be written as {figure_format!r}. {offer}")
    results = run.where(**filters) if isinstance(run, Results) else Results(run, **filters)
    contents = Contents.of(Sweep(results, reference))
    folder = results.store.location / "report" if output is None else Location.of(output)

    files = {"report.html": render_page(contents).encode()}
    for table in contents.tables:
        for suffix, export in EXPORTS.items():
            files[f"tables/{table.file_stem}.{suffix}"] = export(table).encode()
    for chart in contents.figures:
        files[f"figures/{chart.file_stem}.{figure_format}"] = draw(chart, figure_format)
    try:
        _replace_report(folder, files)
    except OSError as error:
        raise UserError(
            f"Cannot write the report to {folder}: {error}. Choose another folder with --output."
        ) from error
    return folder / "report.html"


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
