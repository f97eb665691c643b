"""Text for a terminal. A name is never taken for markup or a control sequence."""

from collections.abc import Mapping, Sequence
from itertools import starmap

from rich.cells import cell_len

MISSING = "–"


def printable(text: str) -> str:
    """The text with control characters spelt out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def rows_text(rows: Sequence[Mapping[str, object]], columns: Sequence[str]) -> str:
    """Any rows as a plain table."""

    def text(value: object) -> str:
        if isinstance(value, list):
            return " ".join(map(text, value))
        if isinstance(value, float):
            return f"{value:.4g}"
        return MISSING if value is None else printable(str(value))

    return (
        table_text(columns, [], [[text(row[column]) for column in columns] for row in rows]) + "\n"
    )


def table_text(left: Sequence[str], right: Sequence[str], cells: Sequence[Sequence[str]]) -> str:
    """Nothing is ever cut short to fit: the terminal wraps what it must."""
    rows = [[*left, *right], *cells]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, text: str) -> str:
        padding = " " * (widths[index] - cell_len(text))
        return text + padding if index < len(left) else padding + text

    heading, *body = ("  ".join(starmap(padded, enumerate(row))).rstrip() for row in rows)
    return "\n".join([heading, "  ".join("-" * width for width in widths), *body])
