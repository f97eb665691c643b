"""`add`, `classes` and `export`, and what `fit` notices."""

import csv
import re

import numpy as np
import pandas as pd
import pytest

import couq_dist
from benchmarks import calibration as real
from couq_dist.deploy import limits
from couq_dist.errors import UserError


@pytest.fixture
def frame(blobs):
    def draw(names, each=30, seed=5, **columns):
        vectors, labels = blobs(names, each, seed)
        ids = [f"{seed}/{row}.jpg" for row in range(len(labels))]
        return pd.DataFrame({"id": ids, "label": labels, "embedding": list(vectors), **columns})

    return draw


def exported(field, **options):
    couq_dist.export(field.model, file := field.folder / "exported.csv", **options)
    rows = list(csv.DictReader(file.read_text().splitlines()))
    file.unlink()
    return rows


def test_add_learns_new_classes_under_the_model_s_spellings_and_only_once(field, frame):
    more = frame(["Sea Lake", "River", "Highway"]).replace({"label": {"Sea Lake": "sea_lake"}})
    added = couq_dist.add(more, field.model)
    assert (added.version, added.samples, added.new_classes) == (2, 90, ["Highway", "River"])
    assert added.held_out.after > 0.95 and not added.held_out.fell
    assert field.accuracy() > 0.95
    again = couq_dist.add(more, field.model)
    assert (again.version, again.samples) == (2, 0)


def test_add_corrects_a_suspect_and_can_empty_a_class(field, frame):
    truth = frame(["Forest", "Pasture", "Sea Lake"])
    slips = {3: "Pasture" if truth.label[3] == "Forest" else "Forest", 4: "Glacier"}
    wrong = truth.assign(label=[slips.get(row, name) for row, name in truth.label.items()])
    assert couq_dist.fit(wrong, field.model).suspects[0][:3] == (
        truth.id[3],
        slips[3],
        truth.label[3],
    )
    added = couq_dist.add(truth, field.model)
    assert (added.samples, added.suspects, added.held_out.fell) == (2, [], [])
    assert {row["id"]: row["label"] for row in exported(field)} == dict(
        truth[["id", "label"]].values
    )
    assert [row["label"] for row in couq_dist.predict(truth, field.model)] == truth.label.tolist()
    assert ("Glacier", 0, None) in couq_dist.list_classes(field.model)
    assert field.adapt().version == 4


def test_add_names_the_class_that_wrong_labels_have_hurt(field, frame, couq):
    frame(["Forest"], 120).assign(label="Woods").to_parquet(file := field.folder / "woods.parquet")
    printed = couq("add", file, "--model", field.model)[1]
    assert re.search(
        r"100.0% before, \d\d.\d% after.\nFell: Forest from 100.0% to [\d.]+%.$", printed
    )


def test_a_rename_changes_nothing_else(field, couq):
    field.adapt()
    before, names = (
        field.predictions(),
        {"Forest": "Pasture", "Pasture": "Forest", "River": "Sea 2"},
    )
    renames = [word for pair in names.items() for word in ("--rename", *pair)]
    assert "Sea 2" in couq("classes", "--model", field.model, *renames)[1]
    expected = [
        row | {"label": names.get(row["label"], row["label"]), "version": 3} for row in before
    ]
    assert field.predictions() == expected


def test_classes_are_merged_and_removed_with_their_labels(field):
    couq_dist.change_classes(field.model, {"Pasture": "Forest"}, ["Sea Lake"])
    assert couq_dist.list_classes(field.model) == [("Forest", 120, 1.0)]
    assert [row["label"] for row in exported(field)] == ["Forest"] * 120
    flagged = pd.DataFrame(field.predictions()).groupby(list(field.truth.values())).is_novel.mean()
    assert flagged["Pasture"] < 0.25 and flagged["Sea Lake"] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--rename", "Forst", "Woods"], "Did you mean 'Forest'"),
        (["--rename", "Forest", "pasture"], "is like 'Pasture'"),
        (["--rename", "Forest", "NA"], "--literal-label NA"),
        (["--rename", "Forest", " "], "cannot be a class's name"),
        (["--rename", "Forest", "Forest"], "Nothing would change"),
        (["--rename", "Sea", "Lake", "Sea"], "OLD NEW"),
        (["--rename", "Forest", "Woods", "--remove", "Forest"], "both renamed and removed"),
        (["--remove", "Forest", "--remove", "Pasture", "--remove", "Sea Lake"], "its last"),
    ],
)
def test_a_mistaken_change_of_classes_is_refused(field, couq, options, message):
    status, _, errors = couq("classes", "--model", field.model, *options)
    assert status == 2 and message in errors
    assert list(couq_dist.list_versions(field.model)) == [1]


def test_the_export_holds_every_label_given_and_no_guess(field, frame):
    field.adapt(field.truth | {field.adapt({}).ids[0]: "?"})
    answers = {id: name for id, name in field.answers().items() if name != "?"}
    couq_dist.add(more := frame(["Glacier"]), field.model)
    couq_dist.add(frame(["Cloud"], seed=6), field.model, candidate=True)
    couq_dist.prune(field.model, keep=1)
    rows = exported(field, images="/photos")
    assert {row["id"]: row["label"] for row in rows if row["version"] == "2"} == answers
    assert [row["path"] for row in rows[-30:]] == [f"/photos/{id}" for id in more.id]
    assert len(rows) == 180 + len(answers) + 30
    with pytest.raises(UserError, match="may hold labels"):
        couq_dist.export(field.model, field.label_file())


def test_named_groups_are_held_out_whole_by_every_way_in(field, frame, couq, monkeypatch):
    monkeypatch.chdir(field.folder)
    tracks, labels = {}, {}
    for seed, name in enumerate(["fit", "add", "adapt"]):
        rows = frame(["Forest", "Pasture"], seed=seed).sort_values("label")
        rows = rows.assign(track=[f"{name} {row // 5}" for row in range(60)])
        rows.to_parquet(f"{name}.parquet", index=False)
        tracks |= dict(
            zip((vector.tobytes() for vector in rows.embedding), rows.track, strict=True)
        )
        labels = dict(rows[["id", "label"]].values)
    options = ("--model", "own", "--group-column", "track")
    assert couq("fit", "fit.parquet", *options)[0] == couq("add", "add.parquet", *options)[0] == 0
    options += ("--budget", 20, "--labels")
    assert couq("adapt", "adapt.parquet", *options, field.label_file({}))[0] == 3
    assert couq("adapt", "adapt.parquet", *options, field.label_file(labels))[0] == 0
    reference = couq_dist.OpenWorldClassifier.load("own").model_.reference
    names = [tracks[vector.tobytes()] for vector in reference.vectors]
    assert {name.split()[0] for name in names} == {"fit", "add", "adapt"}
    assert len(set(zip(names, reference.groups, strict=True))) == len(set(names))


def test_fit_notices_one_class_a_foreign_test_split_and_copies(frame, tmp_path, caplog):
    def notices(*parts):
        caplog.clear()
        with caplog.at_level("INFO"):
            couq_dist.fit(pd.concat(parts, ignore_index=True).drop(columns="id"), tmp_path)
        return caplog.text

    good, two = frame(["good"], 80, split="train"), frame(["a", "b"], split="train")
    text = notices(good, frame(["good", "dent"], seed=6, split="test"))
    assert "single class, 'good'" in text
    assert "30 are of classes that it lacks" in text
    assert "copies" not in text and "shares no class" not in text
    text = notices(two, frame(["c"], seed=6, split="test"))
    assert "shares no class with training: it has c" in text
    assert "Accuracy" not in text and "single class" not in text
    text = notices(two, two[:12].assign(split="test"), frame(["a"], 8, seed=6, split="test"))
    assert "12 of the 20 held-out samples are copies" in text


def test_a_test_split_that_differs_shows_in_the_false_alarms(frame, tmp_path, caplog):
    test = frame(["a", "b"], seed=6, split="validation")
    test["embedding"] = list(
        np.stack(test.embedding) + np.random.default_rng(0).normal(size=(60, 32))
    )
    couq_dist.fit(
        pd.concat([frame(["a", "b"], 60, split="train"), test], ignore_index=True), tmp_path
    )
    assert "--group-column" in caplog.text


def test_too_many_classes_or_dimensions_are_refused_at_once(field, tmp_path):
    count = limits.MOST_CLASSES + 1
    many = pd.DataFrame(
        {"label": [f"c{n}" for n in range(count)], "embedding": [np.ones(32)] * count}
    )
    wide = pd.DataFrame(
        {"label": ["a", "b"], "embedding": [np.ones(limits.MOST_DIMENSIONS + 1)] * 2}
    )
    for data, limit in ((many, "10,000"), (wide, "16,384")):
        with pytest.raises(UserError, match=f"the limit is {limit}"):
            couq_dist.fit(data, tmp_path)
        with pytest.raises(UserError, match=f"the limit is {limit}"):
            couq_dist.OpenWorldClassifier().fit(data, data.label)
    with pytest.raises(UserError, match="the limit is 10,000"):
        couq_dist.add(many[2:], field.model)


def test_a_method_beside_the_command_is_found(field, couq, monkeypatch):
    monkeypatch.chdir(field.folder)
    monkeypatch.syspath_prepend(field.model)  # so that the path is put back
    source = "from couq_dist.methods.propagation import Propagation\nclass Mine(Propagation): ..."
    (field.folder / "beside_the_command.py").write_text(source)
    assert couq("fit", "known.npz", "--model", "own", "--method", "beside_the_command:Mine")[0] == 0
    assert couq("predict", "pool.npz", "--model", "own")[0] == 0


def test_add_names_an_unnamed_group_and_leaves_the_others(field, frame):
    field.adapt(budget=0)
    couq_dist.add(frame(["River"], each=4), field.model)
    found = {(field.truth[row["id"]], row["label"]) for row in field.predictions()}
    assert {label for truth, label in found if truth == "River"} == {"River"}
    assert {label[:-2] for truth, label in found if truth == "Highway"} == {"unnamed group"}


def test_add_takes_back_a_class_that_an_adaptation_learnt_as_others(shared_data):
    data = real.read(shared_data, "eurosat")
    rows = np.random.default_rng(0).permutation(len(data.labels))[:6000]
    start, pool, test = map(data.take, np.split(rows, [1500, 3500]))
    model = real.fitted(start.take(start.labels != "River"))
    answers = np.where(pool.labels == "River", "Highway", pool.labels)
    before = model.adapt(pool.vectors, answers.__getitem__, 4).model_.reference
    assert (pool.labels[before.rows[before.is_guess]] == "River").sum() > 50
    model.partial_fit(*start.take(np.flatnonzero(start.labels == "River")[:15])[:2])
    is_right = model.predict(test.vectors) == test.labels
    assert is_right[test.labels == "River"].mean() > 0.45
    assert is_right[test.labels != "River"].mean() > 0.94


def test_a_new_class_or_a_few_novel_samples_cast_no_doubt_on_the_backbone(field, frame, caplog):
    rivers = frame(["River"])
    assert couq_dist.predict(rivers[:1], field.model)[0]["is_novel"]
    couq_dist.add(rivers, field.model, candidate=True)
    assert "backbone" not in caplog.text
    couq_dist.add(rivers.assign(label="Forest"), field.model)
    assert "backbone" in caplog.text
