"""Sheets that do not spell out their images' paths, as manifests and as a pool's answers."""

import unicodedata

import pytest

from couq_dist.data.source import Source
from couq_dist.data.sources.paths import open_path
from couq_dist.deploy.labelling.label_file import LabelFiles
from couq_dist.errors import UserError
from tests.data.pictures import lay_out

FILES = ["shots/one/é1.png", "shots/two/b.2.png"]


def manifest(root, text, files=FILES, encoding="utf-8", name="sheet.txt", **fields):
    lay_out(root, " ".join(files), {name: text.encode(encoding)})
    samples = open_path(Source.of(root / name, **fields)).samples
    return dict(zip(samples.ids, samples.labels, strict=True))


def answers(root, text, files=FILES, encoding="utf-8", **fields):
    (root / "sheet.txt").write_bytes(text.encode(encoding))
    found = LabelFiles([root / "sheet.txt"], files, **fields)
    return {files[row]: found._entry(row).label for row in found.rows}


@pytest.mark.parametrize("read", [manifest, answers])
@pytest.mark.parametrize(
    "text",
    [
        unicodedata.normalize("NFD", "path,label\nshots/one/é1.png,big cat\nSHOTS/two/B.2.PNG,7"),
        "path,label\none/é1.png,big cat\nb.2.png,7",
        "ImageId,ClassId\né1,big cat\nb.2,7",
        "file,label\nC:\\Users\\me\\shots\\one\\é1.png,big cat\n/home/me/shots/two/b.2.png,7",
        "file,label\n/content/pics/é1.jpg,big cat\n/content/pics/b.2.jpg,7",
        "id,choice,image\n1,big cat,/upload/3/00ff00ff-%C3%A91.png\n2,7,/upload/3/12345678-b.2.png",
        "photo;class\nhttps://example.org/x/é1.png?size=2;big cat\nhttps://example.org/x/b.2.png;7",
        "shots/one/é1.png big cat\nshots/two/b.2.png\t 7\n",
        "big cat,é1\n7,b.2\n",
        "file,7,big cat\né1.png,0,1\nb.2.png,1.0,0.0\n",
    ],
)
def test_each_row_finds_its_file(tmp_path, read, text):
    assert read(tmp_path, text) == {FILES[0]: "big cat", FILES[1]: "7"}


@pytest.mark.parametrize("read", [manifest, answers])
def test_a_byte_order_mark_tells_utf_16_and_a_column_can_be_named(tmp_path, read):
    text = "path\tlabel\tfinal\né1\tdog\tcat\n"
    assert read(tmp_path, text, encoding="utf-16", label_column="final") == {FILES[0]: "cat"}


@pytest.mark.parametrize("read", [manifest, answers])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\nx,cat\n", "'x' could be 'a/x.png' or 'b/x.png'"),
        ("id,label\np/c/y.png,cat\nq/c/y.png,dog\n", "could both be 'c/y.png'"),
        ("""id,label\nc/y.png,"['cat', 'dog']"\n""", "line 2 has the labels"),
    ],
)
def test_an_ambiguous_row_stops(tmp_path, read, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text, ["a/x.png", "b/x.png", "c/y.png"])


@pytest.mark.parametrize(
    ("listed", "files"),
    [
        (["a.png", "b.png", "c.png"], ["a.png", "b.png", "old/c.png"]),
        (["test/a.png", "test/b.png"], ["train/a.png", "train/b.png"]),
        (["day1/a.png", "day1/b.png"], ["day2/a.png", "day2/b.png"]),
        (["cat/1.png", "cat/2.png"], ["dog/1.png", "dog/2.png"]),
    ],
)
def test_a_missing_file_takes_no_namesake(tmp_path, listed, files):
    text = "path,label\n" + "".join(f"{name},cat\n" for name in listed)
    assert list(manifest(tmp_path, text, files)) == listed


def test_namesakes_are_told_apart_by_the_sheets_split_and_the_rows_label(tmp_path):
    files = ["test/cat/1.png", "train/cat/1.png", "train/dog/1.png"]
    found = manifest(tmp_path, "id,label\n1,cat\n1,dog\n", files, name="train.csv")
    assert found == {"train/cat/1.png": "cat", "train/dog/1.png": "dog"}


def test_masks_are_not_taken_for_the_images(tmp_path):
    text = "id,mask,label\na,a_mask.png,cat\n"
    assert manifest(tmp_path, text, ["a.png", "a_mask.png"]) == {"a.png": "cat"}
    text = "path,outline,label\ngone.png,a_mask.png,cat\n"
    assert manifest(tmp_path, text, []) == {"gone.png": "cat"}


def test_row_numbers_are_not_taken_for_numbered_images(tmp_path):
    text = "id,image,label\n0,1.png,cat\n1,0.png,dog\n"
    for read in (manifest, answers):
        assert read(tmp_path, text, ["0.png", "1.png"]) == {"0.png": "dog", "1.png": "cat"}


@pytest.mark.parametrize("read", [manifest, answers])
@pytest.mark.parametrize(
    "rows", ["id,label\n1,cat\n0.0,dog", "id,name,label\n0,001,cat\n1,000,dog"]
)
def test_a_number_that_lost_its_zeros_finds_its_file(tmp_path, read, rows):
    assert read(tmp_path, rows, ["000.png", "001.png"]) == {"001.png": "cat", "000.png": "dog"}


def test_scores_beside_paths_are_no_embeddings(tmp_path):
    header, scores = ",".join(f"prob_{n}" for n in range(40)), ",0.025" * 40
    assert manifest(tmp_path, f"path,label,{header}\n{FILES[0]},'+ve{scores}") == {FILES[0]: "+ve"}
