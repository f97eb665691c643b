"""Embeddings from any model, as Parquet or `.npz`."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from couq_dist.data.loading import open_features, open_stream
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
    for layout in ("shards", "arrays"):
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
        ({"embedding": [b"\0\0\0\0"]}, "'embedding' holds binary"),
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
    save(tmp_path / "testset.parquet", embedding=VECTORS[:1], label=["a"])
    save(tmp_path / "train.parquet", embedding=VECTORS[1:], label=["a", "b"])
    features = load(tmp_path)
    np.testing.assert_array_equal(features.vectors, VECTORS)
    assert features.is_test.tolist() == [True, False, False]


def test_a_table_from_a_newer_version_is_refused(tmp_path, load):
    table = pa.table({"embedding": [[1.0]]}, metadata={"couq": '{"version": 99}'})
    pq.write_table(table, path := tmp_path / "set.parquet")
    with pytest.raises(UserError, match="newer couq-dist"):
        load(path)


IDS, LABELS = ["x.png", "y.png", "z.png"], ["cat", "dog", "cat"]
WIDE = np.random.default_rng(0).normal(size=(3, 12)).astype(np.float32)


def frame(stem="feat_"):
    """With its columns in the order of their names as text, so that 10 comes before 2."""
    wide = pd.DataFrame(WIDE).add_prefix(stem).sort_index(axis=1)
    return wide.assign(filename=IDS, label=LABELS)


def listed(embeddings=WIDE):
    return pd.DataFrame({"label": LABELS, "embedding": embeddings.tolist()}, index=IDS)


def tensors(path, vectors=WIDE):
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(vectors)
    pq.write_table(pa.table({"photo": IDS, "label": LABELS, "output": column}), path)


def partitioned(path):
    for name, rows in listed().assign(part=range(3)).groupby(["part", "label"]):
        (folder := path / f"part={name[0]}/label={name[1]}").mkdir(parents=True)
        rows[["embedding"]].to_parquet(folder / "0.parquet")


def numbered_arrays(path):
    for number, rows in ((2, slice(2)), (10, slice(2, 3))):
        for kind in ("img_emb", "text_emb", "metadata"):
            (path / kind).mkdir(parents=True, exist_ok=True)
        np.save(path / f"img_emb/img_emb_{number}.npy", WIDE[rows])
        np.save(path / f"text_emb/text_emb_{number}.npy", -WIDE[rows])
        frame()[rows][["filename", "label"]].to_parquet(
            path / f"metadata/metadata_{number}.parquet"
        )


def named_arrays(path):
    path.mkdir()
    np.save(path / "X_train.npy", np.asfortranarray(WIDE))
    np.save(path / "y_train.npy", LABELS)
    (path / "train_split.csv").write_text("train\n" * 3)
    (path / "train_files.txt").write_text("\r\n".join(IDS))


def text_parts(path):
    path.mkdir()
    (path / "part-1.csv").touch()
    frame()[:2].to_csv(path / "part-0.csv", index=False)
    frame()[2:].to_csv(path / "part-2.csv", index=False)


def spark_vectors(path, indices=None):
    rows = [{"type": 1, "size": None, "indices": indices, "values": v} for v in WIDE.tolist()]
    pq.write_table(pa.table({"id": IDS, "label": LABELS, "features": rows}), path)


def beside_lists(path):
    path.mkdir()
    np.save(path / "resnet50_features.npy", WIDE)
    (path / "labels.json").write_text(json.dumps(LABELS))
    (path / "filenames.json").write_text(json.dumps(IDS))


def printed(path):
    listed().assign(embedding=[str(list(vector)) for vector in WIDE]).to_csv(path)


def shuffled():
    return listed().assign(photo=IDS).set_axis([7, 2, 5])


WRITERS = {
    "text parts": text_parts,
    "spark.parquet": spark_vectors,
    "beside lists": beside_lists,
    "printed.csv": printed,
    "shuffled.csv": lambda path: shuffled().to_csv(path),
    "shuffled.parquet": lambda path: shuffled().to_parquet(path),
    "captioned.parquet": lambda path: (
        shuffled().assign(photo=list("abc"), my_uri=IDS).to_parquet(path)
    ),
    "wide.parquet": lambda path: frame().to_parquet(path),
    "wide.csv": lambda path: frame("").to_csv(path),
    "european.csv": lambda path: frame().to_csv(path, sep=";", decimal=","),
    "index.parquet": lambda path: listed().to_parquet(path),
    "nested.parquet": lambda path: listed(WIDE[:, None]).to_parquet(path),
    "lists.csv": lambda path: listed().to_csv(path),
    "lists.jsonl": lambda path: listed().reset_index().to_json(path, orient="records", lines=True),
    "tensors.parquet": tensors,
    "names.npz": lambda path: np.savez_compressed(path, feats=WIDE, targets=LABELS, fnames=IDS),
    "partitioned": partitioned,
    "numbered": numbered_arrays,
    "named": named_arrays,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_table_gives_the_same_data_whole_or_streamed(tmp_path, load, name):
    WRITERS[name](tmp_path / name)
    features = load(tmp_path / name)
    assert (features.ids, features.labels) == (IDS, LABELS)
    np.testing.assert_allclose(features.vectors, WIDE, rtol=1e-6)
    ids, blocks = zip(*open_stream(tmp_path / name).blocks(), strict=True)
    assert np.concatenate(ids).tolist() == IDS
    np.testing.assert_array_equal(np.concatenate(blocks), features.vectors)


def test_ray_datas_tensors_are_read_with_and_without_its_types(tmp_path, load):
    script = f"""
import numpy as np, pyarrow as pa, pyarrow.parquet as pq
from ray.data.extensions import ArrowTensorArray
from couq_dist.data.loading import load_features
column = ArrowTensorArray.from_numpy(np.arange(12, dtype="f4").reshape(3, 4))
pq.write_table(pa.table({{"out": column}}), path := {str(tmp_path / "a.parquet")!r})
print(load_features(path, store={str(tmp_path)!r}).vectors.tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == str(
        VECTORS.tolist()
    )
    assert load(tmp_path / "a.parquet").vectors.tolist() == VECTORS.tolist()


def test_a_file_for_each_vector_is_labelled_as_images_are(tmp_path, load):
    for name, vector in zip(["cat/1.npy", "cat/2.npy", "dog/1.npy"], WIDE, strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, vector)
    features = load(tmp_path)
    assert (features.ids[2], features.labels) == ("dog/1.npy", ["cat", "cat", "dog"])
    np.testing.assert_array_equal(features.vectors, WIDE)


def test_a_sliced_frame_keeps_its_index_and_row_numbers_are_announced(tmp_path, load, caplog):
    path = tmp_path / "set.parquet"
    listed().reset_index(drop=True)[1:].to_parquet(path)
    assert load(path).ids == ["1", "2"]
    assert load(Source.of(path, id_column="#")).ids == ["0", "1"] and not caplog.text
    assert load(save(path, name=list("aab"), embedding=VECTORS)).ids == ["0", "1", "2"]
    assert "the ids are row numbers" in caplog.text


def test_a_column_of_splits_may_have_another_name_and_coordinates_are_no_labels(path, load):
    save(path, embedding=VECTORS, subset=["train", "Test", "train"], x=[1, 2, 3], y=[4, 5, 6])
    samples = load(path).samples
    assert (samples.splits, samples.labels) == (["train", "test", "train"], [None] * 3)


def test_tables_that_would_be_misread_are_refused(tmp_path, load):
    tensors(tmp_path / "maps.parquet", WIDE.reshape(3, 3, 4))
    frame().drop(columns="feat_5").to_csv(tmp_path / "gap.csv")
    pd.DataFrame({"embedding": [np.zeros(2000)]}).to_csv(tmp_path / "elided.csv")
    numbered_arrays(tmp_path / "short")
    np.save(tmp_path / "short/img_emb/img_emb_2.npy", WIDE)
    np.save(tmp_path / "cut.npy", WIDE)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-8])
    spark_vectors(tmp_path / "sparse.parquet", list(range(0, 24, 2)))
    (tmp_path / "delta/_delta_log").mkdir(parents=True)
    (tmp_path / "delta/_delta_log/0.json").touch()
    listed().to_parquet(tmp_path / "delta/part-0.parquet")
    for name, message in {
        "sparse.parquet": "has sparse vectors",
        "delta": "is a Delta table",
        "maps.parquet": r"shape \(3, 4\)",
        "gap.csv": "only 11 of the columns",
        "elided.csv": "line 2 has an embedding that is not all numbers",
        "short": "has 2 rows, and the embeddings beside it 3",
        "cut.npy": "Cannot read .*cut.npy",
    }.items():
        with pytest.raises(UserError, match=message):
            load(tmp_path / name)


def test_chosen_rows_come_in_the_order_asked_for(tmp_path, common_store):
    partitioned(tmp_path / "set")
    features = open_features(Source.of(tmp_path / "set", classes=["cat"]), store=common_store)
    np.testing.assert_array_equal(features.rows([1, 0, 1]), WIDE[[2, 0, 2]])


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "A title\n\n" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",cat", ', "cat"'),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("dog\n", "dog\n,,\n" + text.partition("\n")[0] + "\n"),
    ],
)
def test_numbered_columns_are_read_as_people_save_them(tmp_path, load, change):
    (path := tmp_path / "a.csv").write_text(change(frame().to_csv(index=False)), newline="")
    features = load(path)
    assert (features.ids, features.labels) == (IDS, LABELS)
    np.testing.assert_array_equal(features.vectors, WIDE)


def test_an_unclosed_quote_far_down_swallows_no_embeddings(tmp_path, load):
    rows = pd.DataFrame(np.arange(240).reshape(40, 6)).add_prefix("emb_").assign(label="cat")
    (path := tmp_path / "a.csv").write_text(rows.to_csv().replace("209,cat", '209,"cat'))
    with pytest.raises(UserError, match=r"line 36.*double quotes"):
        load(path)
