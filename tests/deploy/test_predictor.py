"""`Predictor` and the ONNX file, against `predict`."""

import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator
from PIL import ExifTags, Image

import couq_dist
from couq_dist import Input, Predictor, UserError
from tests.data.pictures import encoded, picture, random_backbone

DOCS = Path(__file__).parents[2] / "docs/serving.md"
SMALL = {"hidden": 16, "steps": 50}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Pictures of many shapes, and a model fitted on them with a small transformer."""
    folder = tmp_path_factory.mktemp("serving")
    for number in range(48):
        colour = ("red", "green", "blue")[number % 3]
        image = picture(number, (40 + 7 * (number % 5), 32 + 11 * (number % 4)))
        place = folder / ("photos" if number < 12 else "labelled") / colour
        place.mkdir(parents=True, exist_ok=True)
        tinted = Image.blend(image, Image.new("RGB", image.size, colour), 0.5 * (number != 1))
        tinted.save(place / f"{number}.png")
    backbone = random_backbone(folder, "test_vit", image_size=32, multi_block=True)
    couq_dist.fit(Input(folder / "labelled", backbone), folder / "model")
    return folder


@pytest.fixture(scope="module")
def predictor(folder):
    return Predictor(folder / "model")


@pytest.fixture(scope="module")
def expected(folder):
    rows = couq_dist.predict(folder / "photos", folder / "model")
    assert len({row["label"] for row in rows}) == 3 and len({row["is_novel"] for row in rows}) == 2
    return {folder / "photos" / row.pop("id"): row for row in rows}


def assert_same(rows, expected):
    for row, right in zip(rows, expected, strict=True):
        assert row == pytest.approx({name: right[name] for name in row}, abs=1e-3)
        assert row.keys() >= {"label", "confidence", "novelty", "is_novel"}


def turned(path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 3
    return encoded(Image.open(path).rotate(180), exif=exif)


@pytest.mark.parametrize(
    "read",
    [
        Path.read_bytes,
        turned,
        Image.open,
        lambda path: np.asarray(Image.open(path)),
        lambda path: np.asarray(Image.open(path)) / 255,
        lambda path: np.asarray(Image.open(path)).astype(np.uint16) * 257,
    ],
)
def test_an_image_in_any_form_gets_its_files_row(predictor, expected, read):
    images = [read(path) for path in expected]
    assert_same(predictor.predict(images), expected.values())
    assert_same(predictor.predict(images[0]), [*expected.values()][:1])


def test_embeddings_in_any_form_get_their_images_rows(folder, predictor, expected):
    backbone = couq_dist.OpenWorldClassifier.load(folder / "model").model_.space.backbone
    vectors, rows = couq_dist.load_features(folder / "photos", backbone).vectors, expected.values()
    for batch in (vectors, vectors.tolist(), pd.DataFrame(vectors), pd.Series(list(vectors))):
        assert_same(predictor.predict(batch), rows)
    for one in (vectors[0], vectors[0].tolist()):
        assert_same(predictor.predict(one), [*rows][:1])
    assert predictor.predict([]) == predictor.predict(vectors[:0]) == []


def test_arrays_of_one_size_may_be_stacked_and_may_be_grey(predictor):
    images = [picture(number) for number in range(5)]
    assert predictor.predict(np.stack(images)) == predictor.predict(images)
    grey = images[0].convert("L")
    assert predictor.predict(np.asarray(grey)) == predictor.predict(grey)


def test_threads_share_a_predictor_that_touches_no_cache(folder, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("COUQ_CACHE", str(tmp_path / "cache"))
    shared, images = Predictor(folder / "model"), [path.read_bytes() for path in expected] * 8
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(shared.predict, images)) == [shared.predict(one) for one in images]
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([picture(0)] * 5 + [b"\x89PNG"], "Sample 5 cannot be read"),
        (b"", "the file is empty"),
        ("photo.jpg", "Sample 0 is a str"),
        ([None], "Sample 0 is a NoneType"),
        (np.zeros((3, 32, 32), np.uint8), r"not \(height, width, 3\)"),
        (np.full((32, 32, 3), 200.0), "outside 0 to 1"),
        (np.zeros((2, 7)), "256 wide, not 7"),
        (np.full((2, 256), [[1], [np.nan]]), "sample 1 holds NaN"),
    ],
)
def test_a_bad_sample_is_refused_with_its_place(predictor, samples, message):
    with pytest.raises(UserError, match=message):
        predictor.predict(samples)


def test_a_moved_checkpoint_is_taken_and_another_refused(folder, predictor, tmp_path):
    same, other = (random_backbone(tmp_path, "test_vit", seed) for seed in (0, 1))
    moved = Predictor(folder / "model", backbone=same)
    assert moved.predict(picture(0)) == predictor.predict(picture(0))
    with pytest.raises(UserError, match="other weights"):
        Predictor(folder / "model", backbone=other)


def test_a_model_without_a_backbone_refuses_images(field):
    with pytest.raises(UserError, match=r"Predictor\(backbone="):
        Predictor(field.model).predict(picture(0))


def test_the_docs_onnx_example_gives_the_same_rows_without_the_package(folder, expected):
    couq_dist.export(folder / "model", folder / "model.onnx")
    example = re.findall(r"```python\n(.*?)```", DOCS.read_text(encoding="utf-8"), re.DOTALL)[-1]
    script = f"""
import sys
sys.modules["couq_dist"] = sys.modules["torch"] = None
{example}
names = ["label", "confidence", "novelty", "is_novel"]
outputs = session.run(names, {{"images": np.stack([pixels(path) for path in sys.argv[1:]])}})
outputs[0] = np.array(about["classes"])[outputs[0]]
print(json.dumps([dict(zip(names, row)) for row in zip(*(o.tolist() for o in outputs))]))
"""
    printed = subprocess.check_output([sys.executable, "-c", script, *expected], cwd=folder)
    assert_same(json.loads(printed.splitlines()[-1]), expected.values())
    assert b"couq_dist" not in (folder / "model.onnx").read_bytes()


def by_onnx(model, vectors, **options):
    """With the standard's own evaluator, which knows no runtime's extra operators."""
    couq_dist.export(model, file := Path(model, "..", "model.onnx").resolve(), **options)
    onnx.checker.check_model(graph := onnx.load(file))
    about = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
    names = ["label", "confidence", "novelty", "is_novel"]
    columns = dict(
        zip(names, ReferenceEvaluator(graph).run(names, {"embeddings": vectors}), strict=True)
    )
    columns["label"] = np.array(about["classes"])[columns["label"]]
    return pd.DataFrame(columns).assign(version=about["version"]).to_dict("records")


@pytest.mark.parametrize(
    ("method", "settings", "budget"),
    [
        ("propagation", {}, 0),
        ("couq", SMALL, 12),
        ("couq", {"head": "kernel", "score": "mahalanobis"}, 12),
    ],
)
def test_onnx_gives_an_adapted_models_rows(make_field, blobs, method, settings, budget):
    field = make_field(method=method, settings=settings)
    field.adapt(budget=budget) if budget else couq_dist.adapt(field.pool, field.model, 0)
    vectors, _ = blobs([*set(field.truth.values()), "unseen"], 10, seed=2)
    rows = couq_dist.predict(vectors, field.model, false_alarm_rate=0.2)
    assert len({row["label"] for row in rows}) >= 5
    assert_same(by_onnx(field.model, vectors, false_alarm_rate=0.2), rows)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(Path(__file__).parents[1] / "released/1154dc9.zip", folder)
    return folder


@pytest.mark.parametrize("method", ["propagation", "couq_unsupervised", "incdfm"])
def test_a_released_model_is_served_and_exported_or_says_why_not(released, method):
    model, vectors = released / "models" / method, np.load(released / "test.npz")["embedding"]
    rows = Predictor(model).predict(vectors)
    then = json.loads((released / "expected.json").read_text())["models"][method]["predictions"][1]
    assert_same(rows, [row | earlier for row, earlier in zip(rows, then, strict=True)])
    if method == "incdfm":
        with pytest.raises(UserError, match="incdfm cannot be exported"):
            by_onnx(model, vectors)
    else:
        assert_same(by_onnx(model, vectors.astype(np.float32)), rows)
