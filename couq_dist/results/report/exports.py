"""A table as CSV, Markdown and LaTeX."""

import re
import unicodedata
from collections.abc import Callable

from couq_dist.io.csv import csv_text
from couq_dist.io.text import MISSING, printable
from couq_dist.results.report.intervals import Estimate
from couq_dist.results.report.sweep import panel_text
from couq_dist.results.report.tables import Score, ScoreTable

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after \\ or a rule, [ and * would be read as its argument
        "*": "{*}",
        "±": r"$\pm$",
        "−": "$-$",
        "–": "--",
        "†": r"\dag{}",
        "↑": r"$\uparrow$",
    }
)


def as_csv(table: ScoreTable) -> str:
    """One row an entry, unrounded, in the table's unit."""
    rows = [
        {
            "method": method,
            "dataset": column.dataset,
            "backbone": column.backbone,
            "budget": table.setting.budget,
            "increment": column.increment,
            "metric": table.metric.column,
            "minus": table.reference,
            "seeds": len(entry.values),
            "planned_seeds": entry.planned_seeds,
            **_estimate_columns(entry.estimate),
            "paper": None if entry.published is None else round(entry.published, 3),
            "paper_backbone": _paper_backbone(entry, column.backbone),
            "notice": " ".join(table.notices),
        }
        for method, row in table.rows.items()
        for column, entry in zip(table.columns, row, strict=True)
        if entry.values or not entry.has_run
    ]
    return csv_text(rows, list(rows[0]))


def _estimate_columns(found: Estimate | None) -> dict[str, float | None]:
    low, high = found.bounds if found and found.margin is not None else (None, None)
    return {"mean": found.mean if found else None, "ci95_low": low, "ci95_high": high}


def as_markdown(table: ScoreTable) -> str:
    headings = [
        "Method",
        *(panel_text(column.dataset, column.backbone) for column in table.columns),
    ]
    lines = [
        list(map(_markdown, headings)),
        ["---", *["---:"] * len(table.columns)],
        *_body(table, _markdown, "**{}**", " ".join),
    ]
    grid = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return f"**{_markdown(_heading(table))}**\n\n{grid}\n\n{_markdown(table.notes)}\n"


def as_latex(table: ScoreTable) -> str:
    """A float for \\input. It needs the booktabs and graphicx packages."""
    spans = (rf"\multicolumn{{{n}}}{{c}}{{{_latex(name)}}}" for name, n in table.datasets)
    head = [["Method", *spans]]
    if any(column.subtitle for column in table.columns):
        head.append(["", *(_latex(column.subtitle) for column in table.columns)])
    body = _body(table, _latex, r"\textbf{{{}}}", _stacked if table.is_wide else " ".join)
    environment = "table*" if len(table.columns) > 2 else "table"
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        rf"\begin{{{environment}}}",
        r"\centering",
        rf"\caption{{{_latex(_heading(table))}. {_latex(table.notes)}}}",
        rf"\label{{tab:{table.file_stem}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'c' * len(table.columns)}}}",
        r"\toprule",
        *(" & ".join(cells) + r" \\" for cells in head),
        r"\midrule",
        *("{}" + " & ".join(cells) + r" \\" for cells in body),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"


EXPORTS = {"csv": as_csv, "tex": as_latex, "md": as_markdown}


def _body(
    table: ScoreTable, escape: Callable[[str], str], bold: str, join: Callable[[list[str]], str]
) -> list[list[str]]:
    def cell(entry: Score) -> str:
        found = entry.estimate
        mean = escape(table.number(found.mean) if found else MISSING)
        rest = [f"± {found.margin:.1f}"] if found and found.margin is not None else []
        if entry.is_partial:
            rest.append(f"n={len(entry.values)}")
        if entry.published is not None:
            rest.append(f"({entry.published:.1f}{'†' * entry.other_backbone})")
        return join([bold.format(mean) if entry.bold else mean, *map(escape, rest)])

    return [
        [escape(printable(method) + " ↑" * (method in table.upper_bounds)), *map(cell, row)]
        for method, row in table.rows.items()
    ]


def _stacked(parts: list[str]) -> str:
    lines = r" \\ \scriptsize ".join(parts)
    return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{lines}\end{{tabular}}"


def _heading(table: ScoreTable) -> str:
    return ", ".join(filter(None, [table.title, table.setting.text]))


def _paper_backbone(entry: Score, backbone: str | None) -> str | None:
    if entry.published is None:
        return None
    return "swav_resnet50" if entry.other_backbone else backbone


def _latex(text: str) -> str:
    return re.sub(r"[^ -~·]", _beyond_ascii, text.translate(_LATEX))


def _beyond_ascii(match: re.Match[str]) -> str:
    """pdfLaTeX stops at most characters but accented Latin letters, so there they are spelt out."""
    character = match[0]
    if ord(character) < 0x100 and unicodedata.normalize("NFD", character)[0].isascii():
        return character
    return rf"{{\ifdefined\Umathchar {character}\else[U+{ord(character):04X}]\fi}}"


def _markdown(text: str) -> str:
    # An underscore between letters or digits is already plain text.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
