import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from couq_dist.engine.jobs.events import (
    event_line,
    events,
    for_a_terminal,
    keeping_columns,
    whole_lines,
)
from couq_dist.errors import UserError

texts = st.text() | st.just('\n::couq/1 stamps [{"forged": 1}]\n')
rows = st.lists(st.dictionaries(texts, texts | st.floats(allow_nan=False) | st.none()), max_size=3)


@settings(derandomize=True, max_examples=50)
@given(rows)
def test_rows_survive_the_log_whatever_their_text(rows):
    line = event_line("stamps", rows)
    log = f"start\nan unfinished progress bar{line}end\n"
    assert list(events(log, "stamps")) == [rows]
    assert for_a_terminal(log) == "start\nan unfinished progress barend\n"


def test_a_line_that_is_still_being_written_is_left_for_later():
    line = event_line("stamps", [{"error": "a [1]"}])
    assert not any(list(events(line[:end], "stamps")) for end in range(len(line)))


def test_a_table_keeps_its_columns_in_a_browser_and_a_terminal():
    table = "name    AUROC\n  dfm    9.1\n"
    assert "  " not in keeping_columns(table)
    assert for_a_terminal(keeping_columns(table)) == table


def test_a_newer_format_is_refused():
    with pytest.raises(UserError, match="newer couq-dist"):
        list(events("::couq/2 files []\n", "files"))


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.text("ab\n")), st.integers(0, 20))
def test_a_log_in_any_pieces_is_shown_once_and_in_whole_lines(pieces, start):
    shown = list(whole_lines(pieces, start))
    assert all(text.endswith("\n") for text in shown)
    assert "".join(shown) == "".join(pieces)[start:].rstrip("ab")
