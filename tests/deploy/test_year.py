"""A model's year on EuroSAT, through the commands, in the order of docs/deploy.md."""

import csv
import io
import json
import shlex
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from benchmarks.operations import Draw, added, merged, suspected

FIRST = ["AnnualCrop", "Forest", "Industrial", "Pasture", "PermanentCrop", "Residential"]


@pytest.fixture(scope="module")
def table(shared_data):
    return pd.read_parquet(shared_data / "eurosat.vit_s16_dino.parquet")


def test_a_year(table, shared_data, couq, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").symlink_to(images := shared_data / "eurosat-5k")
    pictured = {f"{file.parent.name}/{file.name}" for file in images.glob("*/*.jpg")}
    unused = (
        table[table.id.isin(pictured)].sample(frac=1, random_state=0).set_index("id", drop=False)
    )
    truth = unused.label.copy()

    def batch(classes, each):
        nonlocal unused
        rows = unused[unused.label.isin(classes)].groupby("label").head(each)
        unused = unused.drop(rows.index)
        return rows.reset_index(drop=True)

    def run(command, status=0):
        ended, output, errors = couq(*shlex.split(command), "--model", "model")
        assert ended == status, errors
        return output

    def evaluated(options=""):
        return json.loads(run(f"evaluate checked.parquet --format json {options}"))

    def answer(ids):
        truth[ids].to_csv("labels.csv")

    everything = sorted(set(truth))
    batch(everything, 100).to_parquet("checked.parquet")

    # Fit, and correct the label that looks wrong.
    first = batch(FIRST, 80)
    slip = first[first.label == "Forest"][:1]
    first.assign(label=first.label.mask(first.id.isin(slip.id), "Industrial")).to_parquet(
        "first.parquet"
    )
    assert slip.id.item() in run("fit first.parquet --images images")
    slip.to_parquet("corrected.parquet")
    run("add corrected.parquet --images images")
    fitted = evaluated()
    assert fitted["known_accuracy"] > 0.92 and 0.01 < fitted["false_alarm_rate"] < 0.1

    # A quiet week, and one with two new classes.
    batch(FIRST, 50).drop(columns="label").to_parquet("quiet.parquet")
    rows = pd.read_csv(io.StringIO(run("predict quiet.parquet")))
    assert (rows.label == truth[rows.id].to_numpy()).mean() == pytest.approx(
        rows.confidence.mean(), abs=0.04
    )
    batch([*FIRST, "River", "SeaLake"], 80).drop(columns="label").to_parquet("spring.parquet")
    assert json.loads(run("scan quiet.parquet --format json"))["verdict"] == "nothing_new"
    assert json.loads(run("scan spring.parquet --format json"))["verdict"] == "new_class"

    # Outside labellers answer everything at once, and the candidate is checked.
    adapt = "adapt spring.parquet --budget 30 --labels labels.csv --rounds 1 --candidate"
    adapt += " --images images"
    answer([])
    asked = [row["id"] for row in csv.DictReader(io.StringIO(run(adapt, status=3)))]
    answer(asked)
    assert "Old classes, held out" in run(adapt)
    candidate = evaluated("--version 3 --against 2")
    assert candidate["against"] == fitted
    assert candidate["accuracy"] > fitted["accuracy"] + 0.15
    run("restore 3")

    # A labeller who calls forests by another name is caught, and undone.
    batch(["Forest"], 150).assign(label="Woodland").to_parquet("woods.parquet")
    assert "Fell: Forest" in run("add woods.parquet --images images")
    assert "3 (current)" in run("restore")

    # Labelled data arrives, and the classes change.
    batch(["Highway", "HerbaceousVegetation", "River"], 80).to_parquet("summer.parquet")
    assert "HerbaceousVegetation, Highway" in run("add summer.parquet --images images")
    assert evaluated()["accuracy"] > 0.9
    names = {"AnnualCrop": "Crop", "PermanentCrop": "Crop", "SeaLake": "Water"}
    renames = " ".join(f"--rename {old} {new}" for old, new in names.items())
    assert "Pasture" not in run(f"classes {renames} --remove Pasture")
    checked = pd.read_parquet("checked.parquet").replace({"label": names})
    checked.to_parquet("checked.parquet")
    last = evaluated()
    assert last["known_accuracy"] > 0.9 and not last["classes"]["Pasture"]["is_known"]

    # It is shipped, its old versions go, and its labels fit a model with another backbone.
    assert "1, 2, 3, 4" in run("prune --keep 2")
    run("predict checked.parquet --output rows.parquet")
    run("export --output model.onnx")
    session, rows = onnxruntime.InferenceSession("model.onnx"), pd.read_parquet("rows.parquet")
    given = {session.get_inputs()[0].name: np.stack(checked.embedding).astype(np.float32)}
    assert np.allclose(session.run(["novelty"], given)[0], rows.novelty, atol=1e-3)
    assert set(rows.version) == {6}
    run("export --output given.csv")
    given, expected = (
        pd.read_csv("given.csv"),
        [*first.id, *asked, *pd.read_parquet("summer.parquet").id],
    )
    expected = truth[expected].replace(names)
    assert (
        dict(zip(given.id, given.label, strict=True)) == expected[expected != "Pasture"].to_dict()
    )
    assert "knows 8 classes" in run(
        "fit given.csv --backbone test_resnet.r160_in1k --image-size 32 --candidate"
    )
    assert evaluated() == last


@pytest.mark.parametrize("change", [added, merged])
def test_a_change_ends_within_half_a_point_of_one_fit(table, tmp_path, change):
    changed, at_once = change(Draw(table, 150, 0, "propagation"), tmp_path).values()
    assert changed > at_once - 0.5 > 93


def test_fit_finds_45_of_50_wrong_labels(table, tmp_path):
    draws = (Draw(table, 500, seed, "propagation") for seed in range(3))
    assert np.mean([suspected(draw, tmp_path, peer=False)["fit"] for draw in draws]) >= 45
