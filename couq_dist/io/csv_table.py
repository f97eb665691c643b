"""An Arrow table as the lines that `csv_text` would write, a column at a time."""

import pyarrow as pa
import pyarrow.compute as pc

from couq_dist.io.csv import csv_text

# What cannot be a formula, and needs no quotes. It is nearly every id and label.
_PLAIN = r'^[\pL\pN_./][^,"\r\n]*$'


def csv_lines(table: pa.Table) -> str:
    """Without the header."""
    lines = pc.binary_join_element_wise(*map(_cells, table.columns), ",", null_handling="replace")
    return "\n".join([*lines.to_pylist(), ""])


def _cell(text: str) -> str:
    return text and csv_text([], [text])[:-1]


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "True", "False")
    if not pa.types.is_string(column.type):
        return column.cast(pa.string())
    is_special = pc.invert(pc.match_substring_regex(column, _PLAIN)).fill_null(False)
    special = pa.array(map(_cell, column.filter(is_special).to_pylist()), pa.string())
    return pc.replace_with_mask(column, is_special.combine_chunks(), special)
