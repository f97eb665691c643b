"""The embedders against timm itself."""

import argparse
import io
import os
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import timm
import torch
from PIL import ExifTags, Image, ImageOps
from sklearn.preprocessing import normalize
from torchvision import models, transforms

from couq_dist.data.backbone import DEFAULT_BACKBONE, Backbone, Transform
from couq_dist.data.decoding import decode
from couq_dist.data.embedding.decoders import Decoders
from couq_dist.data.embedding.embedders import make_embedder
from couq_dist.data.embedding.int8 import Int8Linear
from couq_dist.data.embedding.models import SWAV_URL
from couq_dist.data.embedding.pixels import Cropper
from couq_dist.data.images import Encoded
from couq_dist.data.source import Source
from couq_dist.data.store import FeatureStore
from couq_dist.errors import UserError
from couq_dist.io.keys import digest
from tests.data.pictures import cosines, encoded, picture, random_backbone, write_tree

PICTURES = [picture(n, size) for n, size in enumerate([(64, 64), (301, 200), (33, 90)] * 2)]
IMAGES = [Encoded(str(n), encoded(image)) for n, image in enumerate(PICTURES)]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def embedder(common_store):
    def make(backbone, device="cpu"):
        recipe = FeatureStore.at(common_store).recipe(Backbone.model_validate(backbone).on(device))
        return closing(make_embedder(recipe, device, cores=2))

    return make


@pytest.fixture
def embed(embedder):
    def run(backbone, device="cpu"):
        with embedder(backbone, device) as made:
            return made.embed(IMAGES).vectors

    return run


@torch.inference_mode()
def by_timm(backbone):
    overlay = {"file": backbone.weights, "custom_load": False}
    config = timm.get_pretrained_cfg(backbone.name).to_dict()
    size = backbone.image_size or config["input_size"][1]
    options = {"img_size": size} if config["fixed_input_size"] else {}
    model = timm.create_model(
        backbone.name, True, pretrained_cfg_overlay=overlay, num_classes=0, **options
    ).eval()
    data = timm.data.resolve_data_config({"img_size": size}, config)
    return model(torch.stack(list(map(timm.data.create_transform(**data), PICTURES)))).numpy()


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("test_vit", None),
        ("test_vit", 64),
        ("test_vit2", None),
        ("test_resnet", 48),
        ("test_convnext", 64),
        ("test_efficientnet", 64),
        ("test_nfnet", 64),
    ],
)
def test_embeddings_are_timms(tmp_path, embed, name, size):
    backbone = random_backbone(tmp_path, name, image_size=size)
    np.testing.assert_allclose(embed(backbone), by_timm(backbone), rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize(
    ("device", "precision"),
    [
        *[("cpu", precision) for precision in ("float32", "bfloat16", "int8")],
        *[pytest.param("cuda", p, marks=needs_gpu) for p in ("float16", "bfloat16", "float32")],
    ],
)
def test_each_precision_is_close_and_ignores_its_batch(tmp_path, embedder, device, precision):
    backbone = random_backbone(tmp_path, "test_vit", precision=precision)
    with embedder(backbone, device) as made:
        together = made.embed(IMAGES).vectors
        alone = np.concatenate([made.embed([image]).vectors for image in IMAGES])
    np.testing.assert_array_equal(together, alone)
    exact = by_timm(backbone)
    mean = exact.mean(axis=0)  # Random weights put all images close together.
    assert cosines(together - mean, exact - mean).min() > 0.995


def test_onnx_runtimes_telemetry_is_off_before_its_import():
    script = """
import os, sys
def check(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(check)
from couq_dist.data.embedding.int8 import Int8Linear, nn
Int8Linear(nn.Linear(1, 1).requires_grad_(False))
"""
    unset = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=unset) == b"1\n"


def test_int8_scales_each_token_by_itself_and_does_not_overflow():
    layer = torch.nn.Linear(64, 16, bias=False).requires_grad_(False)
    layer.weight.fill_(1)
    tokens = torch.tensor([1e4, -1, 1e-3, 0])[None, :, None].expand(2, 4, 64)
    np.testing.assert_allclose(Int8Linear(layer)(tokens), layer(tokens), rtol=1e-5)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_multi_block_appends_three_blocks_at_the_embeddings_length(tmp_path, embed, precision):
    backbone = random_backbone(tmp_path, "test_vit", multi_block=True, precision=precision)
    model = timm.create_model("test_vit", checkpoint_path=backbone.weights).eval()
    seen = []
    for block in model.blocks:
        block.register_forward_hook(lambda _, __, tokens: seen.append(tokens.detach().numpy()))
    pixels = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    model(torch.stack(list(map(pixels, PICTURES))))
    assert len(seen) == 6
    parts, plain = (
        [seen[0][:, 1:].mean(1), seen[2][:, 1:].mean(1), seen[3][:, 0]],
        by_timm(backbone),
    )
    length = np.linalg.norm(plain, axis=1, keepdims=True)
    expected = np.hstack([plain, *(length * normalize(p - p.mean(1)[:, None]) for p in parts)])
    tolerance = 0.15 if precision == "int8" else 1e-4
    np.testing.assert_allclose(embed(backbone), expected, atol=tolerance)


def test_the_keys_of_stored_embeddings_stay(common_store):
    store, backbone = FeatureStore.at(common_store), DEFAULT_BACKBONE.on("cpu")
    assert store.recipe(backbone).key == "e8747c69a80403877b5b067f"
    wider = store.recipe(backbone.model_copy(update={"multi_block": True}))
    assert wider.space != store.recipe(backbone).space


def test_dino_matches_the_reference_table(shared_data, load):
    reference = load(shared_data / "eurosat.vit_s16_dino.parquet")
    source = Source.of(shared_data / "eurosat-5k", max_per_class=2)
    features = load(source, backbone="vit_small_patch16_224.dino")
    rows = [reference.ids.index(name) for name in features.ids]
    assert features.labels == [reference.labels[row] for row in rows]
    assert cosines(features.vectors, reference.vectors[rows]).min() >= 0.9999


def transform(**fields):
    usual = {"input_size": (3, 48, 48), "interpolation": "bicubic", "crop_mode": "center"}
    return Transform(crop_pct=0.875, mean=[0.5] * 3, std=[0.5] * 3, **usual | fields)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"interpolation": "bilinear"},
        {"interpolation": "lanczos"},
        {"crop_mode": "squash"},
        {"crop_mode": "border"},
        {"input_size": (3, 32, 48)},
    ],
)
def test_the_quick_resize_only_rounds_differently(fields):
    quick, exact = crops = np.zeros((2, 6, *transform(**fields).input_size[1:], 4), np.uint8)
    for is_exact, target in enumerate(crops):
        Cropper(transform(**fields), bool(is_exact)).fill(target, IMAGES)
    difference = np.abs(quick.astype(int) - exact)[..., :3]
    assert exact.any() and difference.max() <= 2 and difference.mean() < 0.05


@pytest.mark.parametrize("size", [(1600, 1200), (1800, 2400), (1602, 1202), (1601, 1203)])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_jpeg_is_reduced_only_when_quick_and_stays_in_place(size, orientation):
    checks = np.random.default_rng(0).integers(0, 2, (30, 40), np.uint8) * 255
    photograph = Image.fromarray(checks).resize(size, Image.Resampling.NEAREST).convert("RGB")
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    content = encoded(photograph, "JPEG", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    by_timm = timm.data.create_transform(**transform().model_dump(), use_prefetcher=True)
    quick, exact = crops = np.zeros((2, 1, 48, 48, 4), np.uint8)
    for is_exact, target in enumerate(crops):
        Cropper(transform(), bool(is_exact)).fill(target, [Encoded("photograph", content)])
    np.testing.assert_array_equal(exact[0, ..., :3], by_timm(upright).permute(1, 2, 0))
    assert np.abs(quick.astype(int) - exact)[..., :3].max() <= 4
    assert (decode(content, at_least=200).size == upright.size) == (size[0] % 2 == 1)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_gpus_decoders_keep_order_past_bad_images_and_errors(tmp_path):
    cropper = Cropper(transform(), exact=False)
    contents = [encoded(picture(n)) for n in range(210)]
    contents[37] = b"broken"
    images = [Encoded(str(n), content) for n, content in enumerate(contents)]
    expected = np.zeros((210, *cropper.shape), np.uint8)
    cropper.fill(expected, images)

    with closing(Decoders(cropper, batch=40, processes=2)) as decoders:
        with pytest.raises(UserError, match=r"cannot read .*gone\.png"):
            list(decoders.batches([Encoded("gone", str(tmp_path / "gone.png")), *images]))
        batches = [(found, crops.clone()) for found, crops in decoders.batches(images)]
    outcomes = [outcome for found, _ in batches for outcome in found]
    assert [outcome.digest for outcome in outcomes] == list(map(digest, contents))
    readable = [row for row, outcome in enumerate(outcomes) if outcome.problem is None]
    assert len(readable) == 209
    np.testing.assert_array_equal(torch.cat([c for _, c in batches])[readable], expected[readable])


def test_swav_is_loaded_and_transformed_as_its_authors_do(tmp_path, embedder, monkeypatch):
    resnet = models.resnet50().eval()
    resnet.fc = torch.nn.Identity()
    extras = {"projection_head.0.weight": torch.ones(2), "prototypes.weight": torch.ones(2)}
    (downloads := tmp_path / "hub/checkpoints").mkdir(parents=True)
    state = {f"module.{key}": value for key, value in (resnet.state_dict() | extras).items()}
    torch.save(state, downloads / SWAV_URL.rsplit("/", 1)[1])
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    pixels = transforms.CenterCrop(224)(transforms.Resize(256)(PICTURES[1]))
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.228, 0.224, 0.225))
    with embedder("swav_resnet50") as made, torch.inference_mode():
        expected = resnet(normalise(transforms.ToTensor()(pixels))[None]).numpy()
        np.testing.assert_allclose(made.embed(IMAGES[1:2]).vectors, expected, rtol=1e-4, atol=1e-3)


@pytest.fixture
def state(tiny):
    return timm.create_model(tiny.name, checkpoint_path=tiny.weights).state_dict()


def saved(tiny, path, checkpoint):
    torch.save(checkpoint, path := path / "checkpoint.pth")
    return tiny.model_copy(update={"weights": str(path)})


def under(prefix, state, factor=1):
    return {prefix + key: value * factor for key, value in state.items()}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda s: {"state_dict": under("module.backbone.", s), "args": argparse.Namespace(lr=0.1)},
        lambda s: {"run": {"weights": under("my.net.", s) | {"criterion.weight": torch.ones(3)}}},
        lambda s: {"model": under("student.backbone.", s, 2) | under("teacher.backbone.", s)},
        lambda s: {"model": under("", s, 2), "model_ema": s},
        lambda s: {"last": s, "best": s},
        lambda s: (
            s | {"scores": [np.float64(0.1), np.float32(1), np.int64(3), np.True_, np.str_("a")]}
        ),
        lambda s: {key: value for key, value in s.items() if "num_batches" not in key},
    ],
)
def test_the_weights_are_found_in_a_training_checkpoint(tmp_path, embed, tiny, state, wrap):
    np.testing.assert_array_equal(embed(saved(tiny, tmp_path, wrap(state))), embed(tiny))


def test_a_git_lfs_pointer_is_named(tmp_path, embed, tiny):
    (pointer := tmp_path / "weights.pth").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UserError, match="git lfs pull"):
        embed(tiny.model_copy(update={"weights": str(pointer)}))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: under("net.", dict(list(state.items())[1:])), "'conv1.0.weight' is missing"),
        (lambda state: state | {"layer4.7.conv1.weight": torch.ones(1)}, "layer4.7.*left over"),
        (lambda state: state | {"bn1.weight": torch.ones(1)}, r"'bn1.weight' is \[1\], not"),
        (lambda state: under("left.", state) | under("right.", state, 2), "'left' and 'right'"),
        (lambda state: {"epoch": 3}, "too few weights"),
        (lambda state: state | {"bn1.bias": state["bn1.bias"] * torch.nan}, "NaN or infinity"),
        (lambda state: {"model": torch.nn.Linear(1, 1)}, "objects, which are never loaded"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, embed, tiny, state, spoil, message):
    with pytest.raises(UserError, match=message):
        embed(saved(tiny, tmp_path, spoil(state)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "vit_small_patch16_224.dnio"}, "Did you mean 'vit_small_patch16_224.dino'"),
        ({"name": "swav_resnet_50"}, "Did you mean 'swav_resnet50'"),
        ({"name": "resnet50.a1_1k"}, "Did you mean 'resnet50.a1_in1k'"),
        ({"name": "vit_giant_patch14_224", "weights": None}, "no pretrained weights"),
        ({"weights": "/absent.pth"}, "/absent.pth: there is no such file"),
        ({"precision": "float16"}, "float16 does not run on cpu"),
        ({"precision": "int8"}, "int8 is for transformers"),
        ({"multi_block": True}, "is for vision transformers"),
    ],
)
def test_a_faulty_backbone_is_refused(embed, tiny, change, message):
    with pytest.raises(UserError, match=message):
        embed(tiny.model_copy(update=change))


def test_a_timm_folder_is_keyed_by_its_weights(tmp_path, load):
    images = write_tree(tmp_path / "images", ["a.png"])
    found = []
    for _ in range(2):
        model = timm.create_model("test_resnet").eval()
        timm.models._hub.save_for_hf(model, tmp_path / "model", safe_serialization=True)
        found.append(load(images, backbone=f"local-dir:{tmp_path / 'model'}"))
    model.reset_classifier(0)
    pixels = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model(pixels(Image.open(images / "a.png"))[None]).detach()
    np.testing.assert_allclose(found[1].vectors, expected, atol=1e-5)
    assert found[0].key != found[1].key


def test_embedding_leaves_the_callers_torch_as_it_was(embed, tiny):
    before = torch.get_num_threads(), torch.get_rng_state().tolist()
    embed(tiny)
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == before


def test_a_white_level_scales_deep_images_and_only_then_joins_the_key(embedder, tiny):
    grey = np.asarray(PICTURES[0].convert("L"))
    shallow, deep = (Image.fromarray(values) for values in (grey, grey.astype(np.uint16) * 16))
    spaces = []
    for level in (None, 65535, 255 * 16):
        with embedder(tiny.model_copy(update={"white_level": level})) as made:
            spaces.append(made.recipe.space)
            vectors = made.embed([Encoded("", encoded(image)) for image in (shallow, deep)]).vectors
    np.testing.assert_array_equal(vectors[0], vectors[1])
    assert spaces[0] == spaces[1] != spaces[2]
