"""Folders, manifests and image Parquet."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from couq_dist.data.source import Source
from couq_dist.errors import UserError
from couq_dist.io.location import Location
from tests.data.pictures import encoded, picture, write_tree

PETS = {"img/a.png": "cat", "img/b b.png": "dog, big", "img/é.png": "007"}
MANIFEST = 'path,label\nimg/a.png,cat\nimg/b b.png,"dog, big"\nimg/é.png,007\n'


@pytest.mark.parametrize(
    ("names", "labels", "is_test"),
    [
        (["a.png", "b.png"], [None, None], None),
        (["cat/a.png"], [None], None),
        (["pets/v2/cat/a.png", "pets/v2/dog/b.png"], ["cat", "dog"], None),
        (["cat/day 1/a.png", "dog/b.png"], ["cat", "dog"], None),
        (["train/cat/a.png", "train/dog/b.png"], ["cat", "dog"], None),
        (["Training/cat/a.png", "Valid/cat/b.png"], ["cat", "cat"], [False, True]),
        (["test/c/a.png", "train/c/b.png", "val/c/c.png"], ["c"] * 3, [True, False, False]),
        (["test/a.png", "train/c/b.png", "val/c/c.png"], [None, "c", "c"], [False, False, True]),
        (["cafe\u0301/a.png", "caf\u00e9/b.png"], ["café", "café"], None),
    ],
)
def test_folders_give_labels_and_splits(tmp_path, load, names, labels, is_test):
    features = load(write_tree(tmp_path, names))
    assert (features.ids, features.labels) == (names, labels)
    assert is_test == (None if features.is_test is None else features.is_test.tolist())


def test_a_stray_folder_beside_splits_is_not_guessed_at(tmp_path, labels_of):
    with pytest.raises(UserError, match="'train' looks like a split, but 'extra'"):
        labels_of(write_tree(tmp_path, ["train/cat/a.png", "extra/b.png"]))


def test_a_sweep_is_told_how_to_leave_out_an_unlabelled_split(tmp_path, load):
    write_tree(tmp_path, ["test/a.png", "train/cat/b.png"])
    with pytest.raises(UserError, match=r"1 of 2 samples have no label.*'test/a.png'.*`splits`"):
        load(tmp_path).samples.encode()
    assert load(Source.of(tmp_path, splits=["train"])).samples.encode()[1] == ["cat"]


def test_classes_and_a_limit_select_rows(tmp_path, labels_of):
    write_tree(tmp_path, [f"{label}/{n}.png" for label in (1, 2, 30) for n in range(4)])
    chosen = labels_of(Source.of(tmp_path, classes=[1, 30], max_per_class=2))
    assert sorted(chosen.values()) == ["1", "1", "30", "30"]
    with pytest.raises(UserError, match="Did you mean '30'"):
        labels_of(Source.of(tmp_path, classes=[300]))


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "no file or folder"), ("", "holds no images"), ("set.rar", "not a kind of file")],
)
def test_what_is_no_data_set_says_so(tmp_path, labels_of, name, message):
    (tmp_path / "set.rar").write_text("Rar!")
    with pytest.raises(UserError, match=message):
        labels_of(tmp_path / name)


def test_a_metadata_sheet_labels_the_images_below_it(tmp_path, load):
    write_tree(tmp_path, ["test/x/a.png", "train/x/a.png", "train/x/unlisted.png"])
    (tmp_path / "test/metadata.csv").write_text("file_name,label\nx/a.png,dog\n")
    (tmp_path / "train/metadata.csv").write_text("file_name,label\nx/a.png,cat\nx/gone.png,cat\n")
    features = load(tmp_path)
    assert (features.labels, features.is_test.tolist()) == (["dog", "cat", None], [1, 0, 0])
    assert list(features.unreadable) == ["train/x/gone.png"]


@pytest.fixture
def manifest(tmp_path):
    write_tree(tmp_path, PETS)

    def write(text, encoding="utf-8"):
        (path := tmp_path / "pets.csv").write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        MANIFEST,
        "\ufeff" + MANIFEST.replace("\n", "\r\n"),
        MANIFEST.replace("\n", "\r"),
        MANIFEST.replace("img/", ".\\img\\"),
        MANIFEST.replace("\n", ",,\n,,,\n\n"),
        MANIFEST.replace("path,label", " File Name , LABEL "),
        MANIFEST + MANIFEST,
        "Pets, March\n\n" + MANIFEST,
        "sep=;\npath;label\nimg/a.png;cat\nimg/b b.png;dog, big\nimg/é.png;007",
        "\tclass\tfile\n0\tcat \timg/a.png\n1\tdog, big\timg/b b.png\n2\t007\timg/é.png\n",
        '"path" , "label" \n"img/a.png" , "cat" \nimg/b b.png, "dog, big" \nimg/é.png, 007\n',
    ],
)
def test_a_manifest_is_read_as_people_save_it(manifest, labels_of, text):
    assert labels_of(manifest(text)) == PETS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It is empty"),
        ("path,label\n", "holds no samples"),
        ("tabby,cat\n", "needs a header row.*'tabby,cat'"),
        ("img/a.png,cat,7\n", "3 columns and no header"),
        ("path,label,Label\nimg/a.png,a,b\n", "two columns called 'label'"),
        (MANIFEST.replace('"', ""), "line 3 has 3 values under 2 headers"),
        (MANIFEST.replace('big"', "big"), "line 3.*double quote"),
        (MANIFEST + "img/a.png,dog\n", "line 5 lists 'img/a.png' differently from line 2"),
        (MANIFEST + ",dog\n", "line 5 names no image"),
        ("path,split\nimg/a.png,fold 1\n", "line 2: the split 'fold 1'"),
        ("path\nhttps://example.org/z.png\n", "line 2 has a web address"),
        ("path\nz.png\n", "first is 'z.png', taken from .*no such file.*`image_column`"),
    ],
)
def test_a_faulty_manifest_names_the_cause(manifest, labels_of, text, message):
    with pytest.raises(UserError, match=message):
        labels_of(manifest(text))


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 4), ("utf-16-le", 1)])
def test_another_encoding_is_not_guessed_at(manifest, labels_of, encoding, line):
    with pytest.raises(UserError, match=f"line {line} is not UTF-8"):
        labels_of(manifest(MANIFEST, encoding))


def test_a_manifests_own_headers_can_be_named(tmp_path, manifest, load):
    path = manifest(f"n,photo,kind,split\n7,{tmp_path}/img/a.png,x,Test\n8,img/é.png,y,train\n")
    features = load(Source.of(path, id_column="n", image_column="photo", label_column="kind"))
    assert (features.ids, features.labels) == (["7", "8"], ["x", "y"])
    assert features.is_test.tolist() == [True, False]
    with pytest.raises(UserError, match="Did you mean 'kind'"):
        load(Source.of(path, image_column="photo", label_column="knid"))


def write_hub_shard(path, images, **labels):
    described = {"img": {"_type": "Image"}} | {
        column: {"_type": "ClassLabel", "names": [f"{column} a", f"{column} b"]}
        for column in labels
    }
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    table = pa.table({"img": pa.array(images, kind), **labels})
    path.parent.mkdir(exist_ok=True)
    metadata = {"huggingface": json.dumps({"info": {"features": described}})}
    pq.write_table(table.replace_schema_metadata(metadata), path, row_group_size=2)


def test_hub_shards_give_what_the_same_files_give(tmp_path, load):
    files = load(write_tree(tmp_path / "files", [f"{n}.png" for n in range(5)]))
    held = [{"bytes": encoded(picture(n)), "path": "same.png"} for n in range(5)]
    held[3] = {"bytes": None, "path": "../../files/3.png"}
    held[4]["path"] = None
    hub = write_tree(tmp_path / "hub", ["banner.png"])
    write_hub_shard(hub / "data/test-00000-of-00001.parquet", held[:1], kind=[1])
    write_hub_shard(
        hub / "data/train-00000-of-00001.parquet", [*held[1:], None], kind=[0, 1, -1, 0, 0]
    )

    features = load(hub)
    np.testing.assert_array_equal(features.vectors, files.vectors)
    assert features.labels == ["kind b", "kind a", "kind b", None, "kind a"]
    assert features.is_test.tolist() == [True, False, False, False, False]
    assert len(set(features.ids)) == 5 and len(features.unreadable) == 1


def test_two_class_columns_need_a_choice(tmp_path, labels_of):
    image = {"bytes": encoded(picture(0)), "path": "a.png"}
    write_hub_shard(path := tmp_path / "set.parquet", [image], fine=[0], coarse=[1])
    with pytest.raises(UserError, match="set `label_column` to one of fine, coarse"):
        labels_of(path)
    assert labels_of(Source.of(path, label_column="coarse")) == {"a.png": "coarse b"}


@pytest.mark.parametrize("name", ["../images/a.png", "s3://bucket/images/a.png"])
def test_a_manifest_in_a_bucket_reaches_beside_itself_with_its_options(name):
    root = Location.of("s3://bucket/lists?region=eu-west-1")
    assert str(root.locate(name)) == "s3://bucket/images/a.png?region=eu-west-1"


def test_boxes_beside_a_data_frames_images_are_no_embeddings(tmp_path, load):
    images = [encoded(picture(n)) for n in range(3)]
    pq.write_table(pa.table({"image": images, "bbox": [[0, 0, 8, 8]] * 3}), tmp_path / "a.parquet")
    folder = write_tree(tmp_path / "images", ["0.png", "1.png", "2.png"])
    np.testing.assert_array_equal(load(tmp_path / "a.parquet").vectors, load(folder).vectors)


def test_one_large_row_group_is_read_once(tmp_path, load, monkeypatch):
    images = [encoded(picture(1000 + n)) for n in range(70)]
    pq.write_table(pa.table({"image": images}), tmp_path / "a.parquet")
    read, reads = pq.ParquetFile.read_row_group, []
    monkeypatch.setattr(
        pq.ParquetFile, "read_row_group", lambda *a, **k: reads.append(1) or read(*a, **k)
    )
    assert len(np.unique(load(tmp_path / "a.parquet").vectors, axis=0)) == 70
    assert len(reads) == 1


def test_a_manifest_of_unlabelled_images_may_list_one_twice(tmp_path, labels_of):
    write_tree(tmp_path, ["a.png"])
    (tmp_path / "tags.csv").write_text("file,label\na.png,cat\na.png,dog\n")
    assert labels_of(Source.of(tmp_path / "tags.csv").unlabelled()) == {"a.png": None}
