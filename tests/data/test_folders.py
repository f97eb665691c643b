"""Which folders are classes, and the files among images that label them."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest

from couq_dist.data.loading import open_features
from couq_dist.data.source import Source
from couq_dist.data.sources.layouts import Layout
from couq_dist.data.sources.paths import open_path
from couq_dist.errors import UserError
from tests.data.pictures import archive, encoded, lay_out, picture, write_tree


def read(source, **fields):
    """Each sample as `split:label`, in the order of the ids."""
    source = Source.of(source, **fields)
    samples = open_path(source).samples.named(source)
    samples = samples.take(samples.chosen_by(source))
    pairs = zip(samples.splits, samples.labels, strict=True)
    return " ".join((f"{split}:" if split else "") + (label or "-") for split, label in pairs)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("DCIM/100CANON/a.png", "-"),
        ("banner.png data/cat/a.png data/dog/b.png", "- cat dog"),
        ("labelled/cat/a.png labelled/dog/b.png unlabelled/c.png", "cat dog -"),
        ("cat/a.png not_labeled/b.png", "cat -"),
        ("train/good/a.png", "train:good"),
        ("train/images/a.png valid/images/b.png", "train:- validation:-"),
        ("train/train/cat/a.png train/train/dog/b.png", "train:cat train:dog"),
        ("PetsTest/cat/a.png PetsTrain/cat/b.png new/c.png", "test:cat train:cat -"),
        ("train2017/cat/a.png val2017/cat/b.png", "train:cat validation:cat"),
        ("test_set/test_set/cat/a.png trainset/cat/b.png", "test:cat train:cat"),
        ("cat/test/a.png cat/train/b.png dog/train/c.png", "test:cat train:cat train:dog"),
        ("site1/cat/a.png site1/dog/b.png site2/cat/c.png site2/dog/d.png", "cat dog cat dog"),
        ("cat/day1/a.png cat/day2/b.png dog/day1/c.png dog/day2/d.png", "cat cat dog dog"),
        (
            "ill/eve/1.png ill/ian/2.png " + " ".join(f"well/{n}/3.png" for n in "abcdefgh"),
            "ill ill" + " well" * 8,
        ),
        ("cat/images/a.png dog/images/b.png", "cat dog"),
        ("holdout/cat/a.png trainval/cat/b.png", "test:cat train:cat"),
        ("cat_images/a.png mask/b.png", "cat_images mask"),
        (
            "cat/100CANON/a.png cat/101CANON/b.png dog/100CANON/c.png dog/101CANON/d.png",
            "cat cat dog dog",
        ),
        ("train/Pets/cat/a.png train/Pets/dog/b.png", "train:cat train:dog"),
        (
            "test/bad/a.png test/good/b.png train/good/left/c.png train/good/top/d.png",
            "test:bad test:good train:good train:good",
        ),
        ("split=train/label=cat/a.png split=train/label=dog/b.png", "train:cat train:dog"),
        (
            "a/1.png b/2.png c/3.png night_train/4.png test_tube/5.png",
            "a b c night_train test_tube",
        ),
    ],
)
def test_wrappers_and_splits_are_no_classes(tmp_path, names, expected):
    assert read(lay_out(tmp_path, names)) == expected


@pytest.mark.parametrize(
    ("names", "message", "remedy", "expected"),
    [
        (
            "images/a.png masks/a.png",
            "'images' does not look",
            {"literal_labels": ["images"]},
            "images masks",
        ),
        ("cat/a.png masks/a.png", "'masks' does not look", {"classes": ["cat"]}, "cat"),
        (
            "train_images/a.png train_masks/a.png",
            "'train_images' does not look",
            {"literal_labels": ["train_images"]},
            "train_images train_masks",
        ),
        (
            "cat/a.png dog/b.png pets/cat/a.png pets/dog/b.png",
            "'pets' does not look",
            {"classes": ["cat", "dog"]},
            "cat dog",
        ),
        (
            "testA/a.png testB/b.png trainA/c.png trainB/d.png",
            "two splits of one class",
            {"literal_labels": ["testA"]},
            "testA testB trainA trainB",
        ),
        (
            "grade1/left/a.png grade1/right/b.png grade2/left/c.png grade2/right/d.png",
            "either kind could be the classes",
            {"literal_labels": ["grade1"]},
            "grade1 grade1 grade2 grade2",
        ),
        (
            "Cardigan/a.png cardigan/b.png",
            "may be one class or two",
            {"literal_labels": ["Cardigan", "cardigan"]},
            "Cardigan cardigan",
        ),
        ("a-b/1.png a_b/2.png", "one class or two", {"literal_labels": ["a_b"]}, "a_b a_b"),
        ("docs/a.png v2/train/cat/b.png", "'v2' does not look", {"classes": ["docs"]}, "docs"),
        (
            "docs/a.png pets/cat/1.png pets/cat/2.png pets/dog/1.png pets/dog/2.png",
            "'pets' does not look",
            {"literal_labels": ["pets"]},
            "docs pets pets pets pets",
        ),
        (
            "shop/cat/a.png shop/dog/b.png web/cat/c.png web/dog/d.png",
            "either kind could be the classes",
            {"literal_labels": ["dog"]},
            "cat dog cat dog",
        ),
        (
            "cat/in/a.png cat/out/b.png dog/in/c.png dog/out/d.png",
            "either kind could be the classes",
            {"literal_labels": ["dog"]},
            "cat cat dog dog",
        ),
        (
            "test/cat/a.png train/cat/b.png train_masks/cat/b.png",
            "'train_masks' beside it",
            {"splits": ["train", "test"]},
            "test:cat train:cat",
        ),
    ],
)
def test_an_ambiguous_layout_stops_and_its_remedy_works(tmp_path, names, message, remedy, expected):
    with pytest.raises(UserError, match=message):
        read(lay_out(tmp_path, names))
    assert read(tmp_path, **remedy) == expected
    assert set(read(Source.of(tmp_path).unlabelled())) >= {"-"}


@pytest.mark.parametrize(
    "names",
    [
        "batch_1/a.png batch_2/b.png",
        "images_001/a.png images_002/b.png",
        "100CANON/a.png 101_PANA/b.png MISC/c.png",
        "DCIM/100APPLE/a.png cat/b.png",
        "2024-05-01/a.png 2024-05-02/b.png",
        "cat/a.png dog/b.png test/c.png",
        "labelled/cat/a.png labelled/dog/b.png pool/c.png pool/d.png",
        "images_old/cat/a.png images_old/dog/b.png new/c.png new/d.png",
        "pets/v2/train/cat/a.png x/b.png",
    ],
)
def test_a_folder_that_only_holds_images_is_a_class_once_it_is_confirmed(tmp_path, names):
    with pytest.raises(UserError, match="does not look like a class") as stop:
        read(lay_out(tmp_path, names))
    confirmed = str(stop.value).split()[-2]
    assert read(tmp_path, literal_labels=[confirmed]) == re.sub(r"/\S+", "", names)


@pytest.mark.parametrize(
    "classes",
    [
        "mask no_mask",
        "masks without_masks",
        "invalid valid",
        "left right",
        "batch pool",
        "2019 2020",
        "day1 day2",
        "grade_1 grade_2 stage_1",
        "100_EURO 50_EURO",
        "A a",
        "bullet_train tench test_tube toaster web_site",
        "001.Black_footed_Albatross Pepper,_bell___healthy apple_pie",
    ],
)
@pytest.mark.parametrize("form", ["{}", "train/{}", "{}/train {}/test"])
def test_ordinary_classes_need_no_confirming(classes, form):
    expected = {path: name for name in classes.split() for path in form.format(name, name).split()}
    layout = Layout(dict.fromkeys(expected, 1), Source(path="set"), "set")
    assert {path: placed.label for path, placed in layout.placements.items()} == expected
    assert not layout.doubt


def test_a_cameras_folder_is_no_new_class(tmp_path):
    with pytest.raises(UserError, match="'DCIM/100CANON' does not look like a class"):
        read(Source.of(lay_out(tmp_path, "DCIM/100CANON/a.png")).for_classes(["cat"]))


def test_a_pool_leaves_out_masks_beside_its_splits_and_says_so(tmp_path, caplog):
    lay_out(tmp_path, "masks/bent/a.png new/d.png test/bent/a.png train/good/b.png")
    assert read(Source.of(tmp_path).unlabelled()) == "- test:- train:-"
    assert "leaving out 'masks'" in caplog.text


def test_a_lone_folder_is_a_class_only_for_a_model_that_has_others(tmp_path):
    source = Source.of(lay_out(tmp_path, "otter/a.png"))
    with pytest.raises(UserError, match=r"lone folder such as 'otter'.*--literal-label otter"):
        open_path(source).samples.encode()
    assert read(source.for_classes(["cat"])) == read(source, literal_labels=["otter"]) == "otter"
    assert read(lay_out(tmp_path / ".other/train", "good/a.png")) == "good"
    (tmp_path / "otter").rename(tmp_path / "photos")
    assert read(source.for_classes(["cat"])) == "-"


def parquet(**columns):
    return pd.DataFrame(columns).to_parquet()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "ImageId,ClassId\npa,cat\npb,dog\n"),
        ("img/_classes.csv", "filename, cat, dog\npa.png, 1, 0\npb.png, 0, 1\n"),
        ("meta/list.txt", "img/pa.png cat\nimg/pb.png dog\n"),
        (
            "metadata.jsonl",
            '{"file_name": "img/pa.png", "label": "cat"}\n\n'
            '{"file_name": "img/pb.png", "label": ["dog"]}',
        ),
        ("metadata.parquet", parquet(file_name=["img/pa.png", "img/pb.png"], label=["cat", "dog"])),
        ("frame.json", pd.DataFrame({"path": ["pa", "pb"], "label": ["cat", "dog"]}).to_json()),
        ("data.json", '{"data": [{"id": "pa", "y": "cat"}, {"id": "pb", "y": "dog"}], "v": 1}'),
        ("printed.csv", "id,labels\npa,['cat']\npb,['dog']\n"),
        ("lists.json", json.dumps({"path": ["pa", "pb"], "label": ["cat", "dog"]})),
        ("part-0.json", '{"id": "pa", "label": "cat"}\n{"id": "pb", "label": "dog"}\n'),
        ("tags.json", json.dumps({"pa.png": "cat", "pb.png": "dog"})),
        ("set.json", json.dumps({"classes": ["dog", "cat"], "labels": [["pa", 1], ["pb", 0]]})),
        (
            "export.json",
            json.dumps(
                [{"image": f"/up/{n}.png", "choice": c} for n, c in [("pa", "cat"), ("pb", "dog")]]
            ),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_label_file_is_read_beside_the_images_or_by_its_path(tmp_path, name, text):
    lay_out(tmp_path, "img/pa.png img/pb.png", {name: text, "README.txt": "Pets, 2 of them"})
    assert read(tmp_path) == "cat dog"
    assert name.startswith("meta/") or read(tmp_path / name) == "cat dog"


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({"labels.csv": "path,label\npa.png,0\npb.png,0\npc.png,1\n"}, "mon mon tue"),
        ({"out.csv": "id,label,novelty\nmon/pa.png,cat,0.1\n"}, "mon mon tue"),
        ({"classes.txt": "mon\ntue\n", "mon/pa.txt": "a caption"}, "mon mon tue"),
        ({"metadata.csv": "file_name,label\nmon/pa.png,cat\n"}, "cat - -"),
        ({"mon/pa.cls": "3\n", "mon/pb.cls": "4", "tue/pc.cls": "3"}, "3 4 3"),
    ],
)
def test_a_file_beside_class_folders_agrees_or_decides(tmp_path, texts, expected):
    assert read(lay_out(tmp_path, "mon/pa.png mon/pb.png tue/pc.png", texts)) == expected


TASKS = [{"id": n, "data": {"image": f"/up/p{n}.png"}, "annotations": []} for n in "abc"]
COCO = {"images": [{"file_name": f"p{n}.png"} for n in "abc"], "annotations": []}


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"t.csv": "path,label\npa.png,cat\n"}, "t.csv labels 'mon/pa.png' 'cat', and its folder"),
        ({"t.csv": "path,label\npa.png,0\npb.png,1\n"}, "t.csv labels"),
        ({"t.csv": "path,label\npa.png,a\npa.png,b\npb.png,a\npc.png,a"}, "t.csv, line 3"),
        ({"mon/pa.json": '{"label": "cat"}'}, r"\*.json labels"),
        ({"annotations/all.json": json.dumps(COCO)}, "all.json is neither a list"),
        ({"export.json": json.dumps(TASKS)}, "export.json has no column with the paths"),
        ({"labels.xlsx": "PK"}, "labels.xlsx is not CSV"),
        ({"labels.csv.gz": ""}, "labels.csv.gz is not CSV"),
        ({"labels.yaml": "pa.png: cat\npb.png: cat\npc.png: dog"}, "labels.yaml is not CSV"),
        ({"metadata.jsonl": "{oops"}, "metadata.jsonl: line 1 is not JSON"),
        (
            {"_classes.csv": "file,a,b\npa.png,1,1\npb.png,0,1\npc.png,0,1"},
            "marks both 'a' and 'b'",
        ),
    ],
)
def test_a_label_file_that_cannot_be_used_stops_only_what_needs_labels(tmp_path, texts, message):
    with pytest.raises(UserError, match=message):
        read(lay_out(tmp_path, "mon/pa.png mon/pb.png tue/pc.png", texts))
    assert read(Source.of(tmp_path).unlabelled()) == "- - -"


def test_an_unusual_column_stops_until_it_or_a_folder_is_named(tmp_path):
    text = "file,breed,width\na.png,pug,640\nb.png,chow,480\nc.png,pug,640\n"
    lay_out(tmp_path, "mon/a.png mon/b.png tue/c.png", {"pets.csv": text})
    with pytest.raises(UserError, match=r"pets.csv lists the images.*one of breed, set"):
        read(tmp_path)
    assert read(tmp_path, label_column="breed") == "pug chow pug"
    assert read(tmp_path, literal_labels=["mon"]) == "mon mon tue"


def test_sheets_complete_class_folders_and_running_numbers_are_no_labels(tmp_path):
    names = [f"Train/{n % 2}/p{n}.png" for n in range(10)]
    texts = {
        "Test.csv": "ClassId,Path\n1,Test/x.png\n",
        "Train.csv": "ClassId,Path\n" + "\n".join(f"{name[6]},{name}" for name in names),
        "images.txt": "\n".join(f"{n} {name}" for n, name in enumerate(names)),
    }
    found = read(lay_out(tmp_path, " ".join(["Test/x.png", *names]), texts))
    assert found.split() == ["test:1", *["train:0"] * 5, *["train:1"] * 5]


def test_a_sheet_beside_an_archive_labels_it(tmp_path):
    archive(tmp_path / "images.zip", {"img/a.png": b"", "img/b.png": b""})
    assert (
        read(lay_out(tmp_path, "", {"train.csv": "id,label\na,cat\nb,dog"}))
        == "train:cat train:dog"
    )


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("cat.zip dog.tar.gz", "cat dog"),
        ("cat/0.tar dog/0.tar", "cat dog"),
        ("pets-0.tar pets-1.tar", "- -"),
        ("images.zip masks.zip", "- -"),
    ],
)
def test_archives_without_labels_are_labelled_as_folders_would_be(tmp_path, names, expected):
    for name in names.split():
        archive(tmp_path / name, {"a.png": b""})
    assert read(tmp_path) == expected


def test_a_zip_in_another_code_page_than_the_western_one_is_refused(tmp_path):
    path = archive(tmp_path / "a.zip", {"XXXX/a.png": b"", "dog/b.png": b""})
    content = path.read_bytes()
    path.write_bytes(content.replace(b"XXXX", "café".encode("cp437")))
    assert read(path) == "café dog"
    path.write_bytes(content.replace(b"XXXX", "狐狸".encode("gbk")))
    with pytest.raises(UserError, match="is not named in UTF-8"):
        read(path)


def test_a_sheet_labels_the_archive_of_its_split_where_names_repeat(tmp_path):
    for split in ("train", "test"):
        archive(tmp_path / f"{split}.zip", {"1.png": b""})
    assert read(lay_out(tmp_path, "", {"train.csv": "id,label\n1,cat"})) == "test:- train:cat"


def test_the_names_of_numbered_classes_label_no_numbered_images(tmp_path):
    rows = "".join(f"{n}.png,{n % 2}\n" for n in range(5))
    texts = {"names.json": '{"0": "cat", "1": "dog"}', "all.csv": f"path,label\n{rows}"}
    assert read(lay_out(tmp_path, "0.png 1.png 2.png 3.png 4.png", texts)) == "0 1 0 1 0"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path,label,Data Set\na.png,cat,train\nb.png,dog,valid", "train:cat validation:dog"),
        ("TRAIN,a.png,cat\nTEST,b.png,dog", "train:cat test:dog"),
        ("path,label,set\na.png,cat,train\nb.png,dog,red", "cat dog"),
        ("a.png,train\nb.png,train", "train train"),
        ("path,x,y\na.png,1,2\nb.png,3,4", "- -"),
    ],
)
def test_a_columns_values_and_neighbours_tell_what_it_is(tmp_path, text, expected):
    assert read(lay_out(tmp_path, "a.png b.png", {"a.csv": text}) / "a.csv") == expected


def test_lists_named_after_splits_give_those(tmp_path):
    lay_out(tmp_path, "all/a.png all/b.png", {"train.txt": "a.png 0", "val.txt": "b.png 1"})
    assert read(tmp_path) == "train:0 validation:1"


def test_a_competitions_sheet_labels_its_own_split(tmp_path):
    sheets = {"train.csv": "id,label\n1,cat\n2,dog\n", "sample_submission.csv": "id,label\n3,cat\n"}
    lay_out(tmp_path, "test/1.png test/3.png train/1.png train/2.png", sheets)
    assert read(tmp_path) == "test:- test:- train:cat train:dog"


@pytest.mark.parametrize("name", ["pets.zip", "pets.tar", "pets.tar.gz"])
def test_an_archive_gives_what_its_folder_gives(tmp_path, load, tiny, name):
    names = ["pets/cat/é.png", "pets/dog/b.png"]
    folder = load(write_tree(tmp_path / "unpacked", names))
    members = {f"./{name}": (tmp_path / "unpacked" / name).read_bytes() for name in names}
    path = archive(tmp_path / name, members | {"__MACOSX/pets/cat/._a.png": b"\0"})
    packed = load(path, store=tmp_path / "fresh")
    assert (packed.ids, packed.labels, packed.key) == (names, ["cat", "dog"], folder.key)
    np.testing.assert_array_equal(packed.vectors, folder.vectors)
    opened = open_features(path, tiny, store=tmp_path / "fresh")
    np.testing.assert_array_equal(opened.image(names[1]), picture(1))
    assert pickle.loads(pickle.dumps(opened)).key == folder.key and not opened.path(names[1])


def test_tar_shards_are_one_data_set_also_if_their_keys_repeat(tmp_path, load):
    for seed, name in enumerate(["pets-test-000.tar", "pets-train-000.tar"]):
        members = {"0.png": encoded(picture(seed)), "0.json": b'{"label": %d}' % (seed + 7)}
        archive(tmp_path / "shards" / name, members)
    features = load(tmp_path / "shards")
    assert features.ids == ["pets-test-000.tar/0.png", "pets-train-000.tar/0.png"]
    assert (features.labels, features.is_test.tolist()) == (["7", "8"], [True, False])
    loose = load(write_tree(tmp_path / "loose", ["a.png", "b.png"]))
    np.testing.assert_array_equal(features.vectors, loose.vectors)


@pytest.mark.parametrize(
    ("name", "size"), [("a.tar", 1024), ("a.tar", 1700), ("a.zip", 90), ("a.zip", 0)]
)
def test_an_archive_that_is_cut_short_is_never_read_in_part(tmp_path, name, size):
    path = archive(tmp_path / name, {"a.png": bytes(500), "b.png": bytes(500)})
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(UserError, match=f"Cannot read .*{name} as an archive"):
        read(path)


@pytest.mark.parametrize(
    "name", ["a.png", "a.csv", "a.json", "a.parquet", "a.npz", "a.npy", "a.tar"]
)
def test_a_git_lfs_pointer_is_named(tmp_path, load, name):
    lay_out(tmp_path, "", {name: "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"})
    with pytest.raises(UserError, match=r"Git LFS pointer.*git lfs pull"):
        load(tmp_path / name)


@pytest.mark.parametrize("name", ["a.xlsx", "renamed.csv"])
def test_a_workbook_is_named(tmp_path, name):
    path = archive(tmp_path / "a.zip", {"[Content_Types].xml": b""}).rename(tmp_path / name)
    with pytest.raises(UserError, match="a workbook; save its sheet as CSV"):
        read(path)


@pytest.mark.parametrize("name", ["set.zip", "set.tar.gz", "a.parquet", "a.csv", "a.npy", "a.npz"])
def test_a_preview_is_not_taken_for_the_data_beside_it(tmp_path, name):
    path, vectors = tmp_path / name, np.arange(24.0).reshape(4, 6)
    frame = pd.DataFrame(vectors).add_prefix("emb_")
    writers = {
        ".parquet": frame.to_parquet,
        ".csv": frame.to_csv,
        ".npy": lambda path: np.save(path, vectors),
        ".npz": lambda path: np.savez(path, vectors),
    }
    writers.get(path.suffix, lambda path: archive(path, {f"{n}.png": b"" for n in range(4)}))(path)
    with pytest.raises(UserError, match=f"4 samples in files such as '{name}', and 1 in loose"):
        read(lay_out(tmp_path, "set.png"))
    assert read(lay_out(tmp_path, "b.png c.png d.png")) == "- - - -"  # their copy, or embeddings


def test_a_depth_map_for_each_image_is_no_table(tmp_path):
    for stem in "ab":
        np.save(tmp_path / f"{stem}.npy", np.zeros((9, 9)))
    assert read(lay_out(tmp_path, "a.png b.png")) == "- -"


def voc(*names):
    objects = "".join(f"<object><name>{name}</name></object>" for name in names)
    return f"<annotation><owner><name>me</name></owner>{objects}</annotation>"


SIDECARS = {
    "voc.xml": voc,
    "tag.xml": lambda *names: "<a>" + "".join(f"<Class>{n}</Class>" for n in names) + "</a>",
    "labelme.json": lambda *names: json.dumps({"shapes": [{"label": name} for name in names]}),
    "yolo.txt": lambda *names: "".join(f"{name} 0.5 0.5 0.1 0.2\n" for name in names),
    "word.txt": lambda *names: "\n".join(names),
}


def with_sidecars(root, kind, folders, labels, place="{folder}"):
    suffix, texts = kind.partition(".")[2], {}
    for n, (folder, label) in enumerate(zip(folders.split(), labels.split(), strict=True)):
        texts[f"{folder}/p{n}.png"] = ""
        texts[f"{place.format(folder=folder)}/p{n}.{suffix}"] = SIDECARS[kind](*label.split("+"))
    return lay_out(root, "", texts)


@pytest.mark.parametrize("kind", SIDECARS)
@pytest.mark.parametrize("place", ["{folder}", "labels"])
def test_a_file_for_each_image_labels_those_outside_class_folders(tmp_path, kind, place):
    with_sidecars(tmp_path, kind, "images " * 4, "cat+cat dog cat dog", place)
    assert read(tmp_path) == "cat dog cat dog"
    with_sidecars(tmp_path, kind, "images " * 4, "cat+dog dog cat dog", place)
    with pytest.raises(UserError, match=f"may hold labels.*`label_column` to {kind.split('.')[1]}"):
        open_path(Source.of(tmp_path)).samples.encode()
    assert read(tmp_path, label_column=kind.split(".")[1]) == "- dog cat dog"


@pytest.mark.parametrize("kind", SIDECARS)
def test_a_file_for_each_image_stops_if_its_classes_cut_across_the_folders(tmp_path, kind):
    with_sidecars(tmp_path, kind, "day1 day1 day2 day2", "cat dog cat dog")
    with pytest.raises(UserError, match="other classes than their folders"):
        read(tmp_path)
    assert read(tmp_path, label_column=kind.split(".")[1]) == "cat dog cat dog"
    assert read(tmp_path, literal_labels=["day1"]) == "day1 day1 day2 day2"


@pytest.mark.parametrize("kind", SIDECARS)
@pytest.mark.parametrize(
    "labels",
    ["0 0 0 0 0 0", "0 0 0 1 1 1", "pug pug lab rex rex rex", "a a b b b a", "0+1 0 1 0 1 0"],
)
def test_boxes_and_captions_leave_class_folders_standing(tmp_path, kind, labels):
    assert read(with_sidecars(tmp_path, kind, "a a a b b b", labels)) == "a a a b b b"


LISTED = "cat/1.png cat/2.png dog/1.png dog/3.png"


@pytest.mark.parametrize(
    "texts",
    [
        {"train.txt": "cat/1.png\ndog/1.png", "test.txt": "cat/2.png\ndog/3.png"},
        {"meta/train.txt": "cat/1\ndog/1", "meta/test.txt": "cat/2\ndog/3", "meta/test.mat": ""},
        {"TrainImages.txt": "cat/1.png 0\ndog/1.png 1", "TestImages.txt": "2.png 0\n3.png 1"},
        {"trainval.txt": "cat/1\ndog/1", "test.txt": "2\n3", "val.txt": "2"},
        {"a.csv": "path,split\ncat/1,train\ncat/2,test\ndog/1,train\ndog/3,test"},
    ],
)
def test_lists_beside_class_folders_give_the_splits(tmp_path, texts):
    assert read(lay_out(tmp_path, LISTED, texts)) == "train:cat test:cat train:dog test:dog"
    assert read(Source.of(tmp_path, splits=["test"]).unlabelled()) == "test:- test:-"


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (
            {"train1.txt": "2.png", "test2.txt": "2.png"},
            "train1.txt and test2.txt put 'cat/2.png' in",
        ),
        ({"train.txt": "2.png", "val.txt": "2.png"}, "val.txt and train.txt put"),
        ({"test.txt": "1.png"}, "could be 'cat/1.png' or 'dog/1.png'"),
        ({"test_list.mat": ""}, "If it lists no split"),
    ],
)
def test_lists_of_splits_that_cannot_be_followed_stop(tmp_path, texts, message):
    with pytest.raises(UserError, match=message):
        read(lay_out(tmp_path, LISTED, texts))


def test_a_split_folder_goes_before_a_lists_name_unless_test_images_would_be_trained_on(tmp_path):
    lay_out(tmp_path, "test/cat/a.png train/cat/b.png", {"train.txt": "a.png\nb.png"})
    assert read(tmp_path) == "test:cat train:cat"
    (tmp_path / "train.txt").rename(tmp_path / "test.txt")
    with pytest.raises(UserError, match=r"test.txt and its folder put 'train/cat/b.png'"):
        read(tmp_path)
