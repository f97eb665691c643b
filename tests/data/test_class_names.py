"""Labels that mark the lack of one, and several spellings of one name."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from couq_dist.data.loading import open_features
from couq_dist.data.names import class_names
from couq_dist.data.source import Source
from couq_dist.errors import UserError
from tests.data.pictures import write_tree


@pytest.mark.parametrize(
    ("labels", "known", "names"),
    [
        (["a b", "NA", "?", " ", None, np.nan, pd.NA, "_Unlabeled"], [], ["a b", *[None] * 7]),
        ([-1, 0, 1, 2], [], [None, "0", "1", "2"]),
        (["-1.0", "cat"], [], [None, "cat"]),
        ([-1, 1], [], ["-1", "1"]),
        ([-2, -1, 0], [], ["-2", "-1", "0"]),
        ([-1, 0, 1], ["-1"], ["-1", "0", "1"]),
        ([-1, 1], ["0", "1"], [None, "1"]),
        (["7.0", "7.0", "7", np.float32(7), "007"], [], ["7"] * 5),
        (["sea_lake", "SeaLake", "SeaLake"], [], ["SeaLake"] * 3),
        (["forest", "forest"], ["Forest"], ["Forest"] * 2),
        (["Aa", "AA", "NA"], ["Aa", "AA", "NA"], ["Aa", "AA", "NA"]),
        (["a", "A", "1", "1,000", "1-2", "12"], [], ["a", "A", "1", "1,000", "1-2", "12"]),
    ],
)
def test_each_label_names_its_class(labels, known, names):
    assert class_names(labels, known) == names


@pytest.mark.parametrize(
    "labels",
    [[-1, 0, 1], ["Na", "K"], *(["a", n] for n in ("none", "Unknown", "To sort", "unlabeled_2"))],
)
def test_a_label_that_may_be_a_class_or_none_stops(labels):
    with pytest.raises(UserError, match=r"may be a class or the lack of one.*--literal-label"):
        class_names(labels)


def test_a_label_that_lists_several_classes_stops():
    with pytest.raises(UserError, match="'cat; dog' lists several classes"):
        class_names(["cat", "dog", "cat; dog"])
    assert class_names(["cat", "cat, tabby"]) == ["cat", "cat, tabby"]


def test_a_rare_name_near_a_common_one_is_pointed_out(caplog):
    assert class_names(["Forest"] * 10 + ["Forrest"])[-1] == "Forrest"
    assert "'Forrest' is a class of its own, yet close to 'Forest'" in caplog.text


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("aAb_ 07.", max_size=3), max_size=8))
def test_names_are_settled_at_once_and_in_any_order(labels):
    names = class_names(labels)
    assert class_names(names) == names == class_names(labels[::-1])[::-1]


def test_folders_follow_the_same_rules(tmp_path, labels_of):
    write_tree(tmp_path, ["Cat/a.png", "cat/b.png", "cat/c.png", "none/d.png", "unlabelled/e.png"])
    with pytest.raises(UserError, match="'none'"):
        labels_of(tmp_path)
    confirmed = labels_of(Source.of(tmp_path, literal_labels=["none"]))
    assert list(confirmed.values()) == ["cat", "cat", "cat", "none", None]
    assert len(labels_of(Source.of(tmp_path, classes=["cat"]))) == 3
    assert len(labels_of(Source.of(tmp_path).unlabelled())) == 5


def test_a_written_table_keeps_groups_and_confirmed_names(tmp_path, load, tiny, common_store):
    write_tree(tmp_path, ["a.png", "b.png", "c.png"])
    (tmp_path / "a.csv").write_text("path,label,clip\na.png,NA,7\nb.png,EU,7\nc.png,EU,\n")
    source = Source.of(tmp_path / "a.csv", group_column="clip", literal_labels=["NA"])
    assert load(source).groups == ["7", "7", None] and load(source.path).groups is None
    open_features(source, tiny, store=common_store).write(tmp_path / "a.parquet")
    table = load(tmp_path / "a.parquet")
    assert (table.labels, table.groups) == (["NA", "EU", "EU"], ["7", "7", None])
