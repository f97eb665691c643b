"""A contact sheet: one self-contained page with a row of pictures for each group of samples."""

import base64
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader

from couq_dist.deploy.pool import Pool

SHEET_COLUMNS = 10
_PIXELS = 192


class SheetRow(NamedTuple):
    name: str
    caption: str
    samples: Sequence[int]  # rows of the pool
    badge: str = ""
    labelled: Collection[int] = ()  # the samples to mark as labelled by a person
    absent: str = ""  # why there are no samples


def render_sheet(title: str, notes: Sequence[str], rows: Sequence[SheetRow], pool: Pool) -> str:
    """The page's HTML. In a note, text between backticks is set as code."""

    def picture(row: int) -> str | None:
        jpeg = pool.jpeg(row, _PIXELS)
        return base64.b64encode(jpeg).decode() if jpeg else None

    templates = Environment(
        loader=PackageLoader("couq_dist.deploy.labelling", "web"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("sheet.html").render(
        title=title, notes=notes, rows=rows, pool=pool, picture=picture, columns=SHEET_COLUMNS
    )
