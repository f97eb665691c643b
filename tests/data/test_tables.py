"""Embeddings from any model, as Parquet or `.npz`."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from couq_dist.data.loading import open_features
from couq_dist.data.source import Source
from couq_dist.errors import UserError

VECTORS = np.arange(12, dtype=np.float32).reshape(3, 4)


def save(path, **columns):
    if path.suffix == ".npz":
        np.savez(path, **{name: np.asarray(values) for name, values in columns.items()})
    else:
        pd.DataFrame({name: list(values) for name, values in columns.items()}).to_parquet(path)
    return path


@pytest.fixture(params=["parquet", "npz"])
def path(tmp_path, request):
    return tmp_path / f"set.{request.param}"


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8])
def test_any_type_of_number_becomes_float32(path, load, dtype):
    features = load(save(path, id=list("abc"), label=[-1, 1, -10], embedding=VECTORS.astype(dtype)))
    assert (features.ids, features.labels) == (list("abc"), ["-1", "1", "-10"])
    assert features.vectors.dtype == np.float32 and features.recipe is None
    np.testing.assert_array_equal(features.vectors, VECTORS)


def test_integers_that_a_gap_turned_to_floats_are_still_those_labels(path, load):
    features = load(save(path, X=VECTORS, y=[1.0, np.nan, 2.0]))
    assert (features.ids, features.labels) == (["0", "1", "2"], ["1", None, "2"])


def test_a_selection_keeps_rows_and_vectors_together(path, load, monkeypatch):
    for layout in ("shards", "archives"):
        monkeypatch.setattr(f"couq_dist.data.sources.{layout}.BLOCK_ROWS", 1)
    save(path, embedding=VECTORS, label=list("aba"), split=["train", "train", "test"])
    features = load(Source.of(path, classes=["a"]))
    np.testing.assert_array_equal(features.vectors, VECTORS[[0, 2]])
    assert features.is_test.tolist() == [False, True] and features.key != load(path).key


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
def test_a_value_that_is_not_finite_is_found_with_its_row(path, common_store, bad):
    vectors = VECTORS.astype(float)
    vectors[1, 2] = bad
    features = open_features(save(path, id=list("abc"), embedding=vectors), store=common_store)
    with pytest.raises(UserError, match=r"NaN.* for 'b'"):
        features.check()


def test_a_repeated_id_is_refused(path, load):
    with pytest.raises(UserError, match="2 rows have the id 'a'"):
        load(save(path, id=list("aba"), embedding=VECTORS))


def test_a_mistyped_column_gets_the_nearest(path, load):
    save(path, embedding=VECTORS, fine_label=[1, 2, 3])
    with pytest.raises(UserError, match="Did you mean 'fine_label'"):
        load(Source.of(path, label_column="fine_lable"))


def test_a_damaged_file_is_named(path, load):
    path.write_bytes(save(path, embedding=VECTORS).read_bytes()[:-30])
    with pytest.raises(UserError, match=f"Cannot read .*{path.name}"):
        load(path)


def test_the_key_follows_the_content_and_not_the_path(path, load):
    key = load(save(path, embedding=VECTORS)).key
    assert load(path.rename(path.with_stem("moved"))).key == key
    assert load(save(path, embedding=VECTORS + 1)).key != key


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"embedding": [[1.0, 2.0], [1.0]]}, "'1' has 1 values, where others have 2"),
        ({"embedding": [None, [1.0]]}, "'0' has 0 values"),
        ({"embedding": [[1.0, None]]}, "a null"),
        ({"a": [[1.0]], "b": [[2.0]]}, "set `embedding_column` to one of a, b"),
        ({"f0": [1.0], "f1": [2.0]}, "none with a list of numbers"),
        ({"embedding": [[1.0]], "label": [["a", "b"]]}, "not one text or number"),
    ],
)
def test_a_table_of_the_wrong_shape_says_what_is_wrong(tmp_path, load, columns, message):
    pq.write_table(pa.table(columns), path := tmp_path / "set.parquet")
    with pytest.raises(UserError, match=message):
        load(path)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"embedding": VECTORS, "label": np.array([1, "a", None])}, "objects are never loaded"),
        ({"embedding": VECTORS, "label": [1, 2]}, "each of the 3 embeddings"),
        ({"embedding": VECTORS.ravel()}, r"shape \(12,\)"),
        ({"arr_0": VECTORS, "arr_1": [1, 2, 3]}, "only arr_0, arr_1"),
    ],
)
def test_an_archive_of_the_wrong_shape_says_what_is_wrong(tmp_path, load, arrays, message):
    with pytest.raises(UserError, match=message):
        load(save(tmp_path / "set.npz", **arrays))


def test_a_folder_of_tables_is_one_data_set(tmp_path, load):
    save(tmp_path / "test.parquet", embedding=VECTORS[:1], label=["a"])
    save(tmp_path / "train.parquet", embedding=VECTORS[1:], label=["a", "b"])
    features = load(tmp_path)
    np.testing.assert_array_equal(features.vectors, VECTORS)
    assert features.is_test.tolist() == [True, False, False]


def test_a_table_from_a_newer_version_is_refused(tmp_path, load):
    table = pa.table({"embedding": [[1.0]]}, metadata={"couq": '{"version": 99}'})
    pq.write_table(table, path := tmp_path / "set.parquet")
    with pytest.raises(UserError, match="newer couq-dist"):
        load(path)
