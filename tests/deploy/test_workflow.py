import csv
import json
import shutil
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import couq_dist
from couq_dist.deploy.transaction import changing
from couq_dist.errors import UserError


def test_adapting_learns_the_new_classes_and_counts_them(field):
    before = field.predictions()
    flags = {known: [] for known in (True, False)}
    for row in before:
        flags[field.truth[row["id"]] == row["label"]].append(row["is_novel"])
    assert np.mean(flags[True]) < 0.2 < 0.9 < np.mean(flags[False])

    summary = field.adapt()
    assert field.accuracy() > 0.95
    assert {found.name for found in summary.classes if found.is_new} == {"River", "Highway"}
    counts = Counter(row["label"] for row in field.predictions())
    assert {found.name: found.samples for found in summary.classes} == counts
    assert summary.labels_used == len(field.answers()) <= 12
    assert "River" in summary.contact_sheet.read_text()


def test_a_budget_of_zero_groups_and_a_later_one_names(field):
    summary = couq_dist.adapt(field.pool, field.model, 0)
    assert summary.labels_used == 0
    labels = Counter((field.truth[row["id"]], row["label"]) for row in field.predictions())
    commonest = dict(pair for pair, _ in labels.most_common(5))
    assert {commonest["River"], commonest["Highway"]} == {"unnamed group 1", "unnamed group 2"}
    assert commonest["Forest"] == "Forest"
    field.adapt()
    assert field.accuracy() > 0.95


def test_versions_are_restored_and_never_overwritten(field, couq):
    first = field.predictions()
    field.adapt()
    second = field.predictions()
    assert "1 (current)" in couq("restore", "--model", field.model)[1]
    assert field.predictions() == first != second
    assert "no previous version" in couq("restore", "--model", field.model)[2]
    assert field.adapt(budget=4).version == 3
    assert "3 (current)" in couq("restore", "--model", field.model, "--list")[1]
    assert couq_dist.restore(field.model).number == 1
    couq_dist.restore(field.model, 2)
    assert field.predictions() == second
    assert "Choose from 1, 2, 3" in couq("restore", 9, "--model", field.model)[2]


def test_a_model_moves_with_its_unfinished_adaptation_and_holds_no_pickle(field, tmp_path):
    first = field.adapt({}).ids[0]
    waiting = field.adapt({first: field.truth[first]})
    field.model = shutil.move(field.model, tmp_path / "moved")
    assert field.adapt({}).ids == waiting.ids
    field.adapt()
    files = [path for path in field.model.rglob("[!.]*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors", ".parquet", ".csv", ".html"}
    assert not any(str(field.folder).encode() in path.read_bytes() for path in files)


def test_a_pool_that_gains_and_loses_samples_resumes_at_the_same_questions(field):
    first = field.adapt({}).ids[0]
    waiting = field.adapt({first: field.truth[first]})
    with np.load(field.pool) as pool:
        ids, vectors = pool["id"].tolist(), pool["embedding"]
    np.savez(field.pool, id=["added", *ids[:9:-1]], embedding=vectors[[0, *range(199, 9, -1)]])
    assert field.adapt({}) == waiting


def test_another_adaptation_is_refused_until_the_answers_are_set_aside(field):
    first = field.adapt({}).ids[0]
    field.adapt({first: "Glacier"})
    with pytest.raises(UserError, match="give --budget 12"):
        field.adapt(budget=20)
    with np.load(field.pool) as pool:
        np.savez(field.folder / "other.npz", id=pool["id"], embedding=pool["embedding"][::-1])
    with pytest.raises(UserError, match="give that pool"):
        couq_dist.adapt(field.folder / "other.npz", field.model, 12)
    couq_dist.fit(field.folder / "known.npz", field.model)
    with pytest.raises(UserError, match="restore version 1"):
        field.adapt()
    assert field.adapt(budget=20, restart=True).version == 3
    [kept] = field.model.glob("set-aside/*/answers.csv")
    assert kept.read_text() == f"id,label\n{first},Glacier\n"


def test_a_crash_while_saving_keeps_the_old_version_and_every_answer(field, monkeypatch):
    before = field.predictions()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(field.model), "rename", crash)
        field.adapt()
    assert field.predictions() == before
    assert field.adapt({}).version == 2
    assert field.accuracy() > 0.95


def crash(*_):
    raise KeyboardInterrupt


def test_one_writer_at_a_time_but_readers_are_free(field):
    with changing(field.model):
        assert field.predictions()
        with pytest.raises(UserError, match="Another couq"):
            field.adapt()


@pytest.mark.parametrize("file", ["model.json", "adaptation/journal.json"])
def test_a_newer_format_is_refused(field, file):
    field.adapt({})
    (field.model / file).write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="newer couq-dist"):
        field.adapt()


@pytest.mark.parametrize(
    "file",
    [
        "model.json",
        "versions/1/learner.safetensors",
        "versions/1/examples.parquet",
        "adaptation/pool.npz",
    ],
)
def test_a_cut_file_is_reported_as_damage(field, file):
    field.adapt({})
    (field.model / file).write_bytes((field.model / file).read_bytes()[:20])
    with pytest.raises(UserError, match="damaged"):
        field.adapt()


def test_another_tool_s_model_folder_is_left_alone(field, tmp_path):
    for content in ('{"format": "layers-model"}', "{}", "[]"):
        (tmp_path / "model.json").write_text(content)
        with pytest.raises(UserError, match="not a couq model"):
            couq_dist.fit(field.folder / "known.npz", tmp_path)
        assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


def test_fit_leaves_out_the_test_split_and_unlabelled_rows(blobs, tmp_path, caplog):
    vectors, labels = blobs(["a", "b", "", "only tested"], 30, seed=0)
    splits = np.where((labels == "only tested") | (np.arange(120) < 20), "test", "train")
    np.savez(tmp_path / "known.npz", embedding=vectors, label=labels, split=splits)
    with caplog.at_level("INFO"):
        assert couq_dist.fit(tmp_path / "known.npz", tmp_path / "model").classes == ["a", "b"]
    tested = labels[(splits == "test") & (labels != "")]
    assert "30 samples have no label" in caplog.text
    assert f"{len(tested)} held-out samples: {np.mean(tested != 'only tested'):.1%}" in caplog.text


def test_predict_writes_a_row_a_sample_at_the_chosen_rate(field, couq):
    output = field.folder / "out" / "predictions.csv"
    flagged = []
    for rate in (0.05, 0.5):
        options = ("--model", field.model, "--output", output, "--false-alarm-rate", rate)
        assert couq("predict", field.pool, *options)[:2] == (0, "")
        rows = list(csv.DictReader(output.read_text().splitlines()))
        assert list(rows[0]) == [
            "id",
            "label",
            "novelty",
            "is_novel",
            "confidence",
            "version",
            "threshold",
        ]
        assert [row["id"] for row in rows] == list(field.truth)
        novelties = {flag: [] for flag in ("False", "True")}
        for row in rows:
            novelties[row["is_novel"]].append(float(row["novelty"]))
        assert max(novelties["False"]) < min(novelties["True"])
        flagged.append(len(novelties["True"]))
    assert flagged[0] < flagged[1]


def test_a_method_that_only_detects_leaves_the_label_empty(make_field):
    field = make_field(method="dfm")
    couq_dist.adapt(field.pool, field.model, 0)
    assert {row["label"] for row in field.predictions()} == {None}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit pool.npz --model new", "no label"),
        ("fit known.npz --model new --method propogation", "Did you mean 'propagation'"),
        ("fit known.npz --model new --set bufer=9", "Did you mean 'buffer'"),
        ("fit known.npz --model new --set buffer", "KEY=VALUE"),
        ("fit known.npz --model .", "not a model folder"),
        ("fit known.npz --model pool.npz", "is a file"),
        ("adapt pool.npz --model absent --budget 5", "not a model folder"),
        ("adapt absent --model model --budget 5", "no file or folder"),
        ("adapt pool.npz --model model --budget -1", "0 or more"),
        ("predict pool.npz --model model --false-alarm-rate 5", "0.05 for 5%"),
        ("predict pool.npz --model model --output pool.npz", ".csv"),
        ("predict pool.npz --model model --output labels.csv", "not a file of predictions"),
    ],
)
def test_a_mistake_exits_2_and_changes_nothing(field, couq, monkeypatch, command, message):
    def contents():
        return {path: path.read_bytes() for path in field.folder.rglob("[!.]*") if path.is_file()}

    monkeypatch.chdir(field.folder)
    field.label_file()
    before = contents()
    status, output, errors = couq(*command.split())
    assert (status, output) == (2, "")
    assert message in errors
    assert contents() == before


def test_a_pools_own_labels_are_not_even_read(field):
    with np.load(field.pool) as pool:
        ids, vectors = pool["id"], pool["embedding"]
    np.savez(field.folder / "one-hot.npz", id=ids, embedding=vectors, y=np.eye(len(ids)))
    columns = {"id": ids, "embedding": list(vectors), "labels": [["a", "b"]] * len(ids)}
    pq.write_table(pa.table(columns), field.folder / "tags.parquet")
    for name in ("one-hot.npz", "tags.parquet"):
        assert couq_dist.predict(field.folder / name, field.model) == field.predictions()
