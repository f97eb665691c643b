"""A model takes features from its own backbone only."""

import numpy as np
import pytest
from PIL import Image

import couq_dist
from couq_dist.data.backbone import Backbone
from couq_dist.data.loading import embed_missing, load_features, open_features
from couq_dist.deploy.inputs import Input
from couq_dist.errors import UserError

TINY = Backbone(name="test_resnet.r160_in1k", image_size=32)
RESIZED = Backbone(name=TINY.name, image_size=48)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Images with one unreadable, their tables from two backbones, and a model fitted on them."""
    folder, rng = tmp_path_factory.mktemp("backbones"), np.random.default_rng(0)
    for name, brightest in (("dark", 80), ("light", 256)):
        (folder / "images" / name).mkdir(parents=True)
        for number in range(10):
            pixels = rng.integers(brightest, size=(16, 16, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / "images" / name / f"{number}.png")
    (folder / "images/dark/cut.png").write_bytes(b"\x89PNG")
    for name, backbone in (("own", TINY), ("resized", RESIZED)):
        embed_missing(opened := open_features(folder / "images", backbone))
        opened.write(folder / f"{name}.parquet")
    own = load_features(folder / "own.parquet")
    np.savez(folder / "foreign.npz", id=own.ids, label=own.labels, embedding=own.vectors)
    couq_dist.fit(Input(folder / "images", TINY), folder / "model")
    return folder


def test_images_and_their_table_agree_and_an_unreadable_image_keeps_its_row(folder):
    *rows, unreadable = couq_dist.predict(folder / "images", folder / "model")
    assert rows == couq_dist.predict(folder / "own.parquet", folder / "model")
    judged = dict.fromkeys(["label", "novelty", "is_novel", "confidence"])
    assert unreadable == rows[0] | {"id": "dark/cut.png"} | judged


def test_another_backbone_of_the_same_width_is_refused(folder):
    for source in (folder / "resized.parquet", Input(folder / "images", RESIZED)):
        with pytest.raises(UserError, match=r"at 32 pixels.*at 48 pixels"):
            couq_dist.predict(source, folder / "model")
        with pytest.raises(UserError, match="at 48 pixels"):
            couq_dist.adapt(source, folder / "model", 0)


def test_a_table_that_names_no_backbone_needs_its_name(folder, couq):
    command = ("predict", folder / "foreign.npz", "--model", folder / "model")
    assert f"confirm it: --backbone {TINY.name}" in couq(*command)[2]
    assert couq(*command, "--backbone", "resnet18.a1_in1k")[0] == 2
    assert couq(*command, "--backbone", TINY.name)[0] == 0


def test_a_model_from_such_a_table_takes_images_once_the_backbone_is_named(folder, tmp_path):
    couq_dist.fit(folder / "foreign.npz", tmp_path)
    with pytest.raises(UserError, match="Name it with --backbone"):
        couq_dist.predict(folder / "images", tmp_path)
    couq_dist.fit(Input(folder / "foreign.npz", TINY), tmp_path)
    rows = couq_dist.predict(folder / "images", tmp_path)
    assert rows == [
        r | {"version": 2} for r in couq_dist.predict(folder / "images", folder / "model")
    ]


def test_without_names_the_width_is_checked_and_strange_features_are_pointed_out(field, caplog):
    field.predictions()
    assert "backbone" not in caplog.text
    vectors = load_features(field.pool).vectors
    np.savez(field.pool, embedding=vectors[:, ::-1])
    field.predictions()
    assert "Is it from the model's backbone?" in caplog.text
    np.savez(field.pool, embedding=vectors[:, :16])
    with pytest.raises(UserError, match=r"32 wide.*16 wide"):
        field.predictions()
