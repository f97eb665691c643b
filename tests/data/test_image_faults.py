"""The inputs on which other tools crash or go silently wrong."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

import couq_dist
from couq_dist.data import decoding
from couq_dist.data.decoding import UnreadableImage, decode
from couq_dist.errors import UserError
from tests.data.pictures import encoded, picture, write_tree

RAMP = np.linspace(0, 1, 256).reshape(16, 16)
GREY = np.rint(255 * RAMP).astype(np.uint8)


def tiff(array, **options):
    tifffile.imwrite(stream := io.BytesIO(), array, **options)
    return stream.getvalue()


def png(width, height, depth, colour_type, rows):
    """Pillow writes neither 16-bit colour nor a header without its pixels."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + r for r in rows)), b"IEND"
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def colour(values):
    return np.stack([values] * 3, axis=-1)


def test_litter_is_neither_a_class_nor_a_sample(tmp_path, labels_of, caplog):
    litter = [".ipynb_checkpoints/a.png", "cat/.ipynb_checkpoints/a.png", "__MACOSX/cat/a.png"]
    write_tree(tmp_path, ["cat/a.png", "dog/b.png", *litter])
    for name in ("cat/._a.png", "cat/Thumbs.db", ".DS_Store"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    assert labels_of(tmp_path) == {"cat/a.png": "cat", "dog/b.png": "dog"}
    assert not caplog.text


def test_every_usual_suffix_is_read_in_any_case(tmp_path, load):
    names = ["a.JPG", "b.JPEG", "c.webp", "d.tif", "e.TIFF", "f.bmp", "g.gif", "h.avif"]
    features = load(write_tree(tmp_path, names))
    assert (features.ids, features.unreadable) == (names, {})


def test_other_files_are_counted_aloud(tmp_path, labels_of, caplog):
    (write_tree(tmp_path, ["cat/a.png"]) / "cat/b.CR2").write_bytes(b"raw")
    assert list(labels_of(tmp_path)) == ["cat/a.png"]
    assert "1 files that are not images, such as 'cat/b.CR2'" in caplog.text


def test_unreadable_files_are_named_and_counted_on_every_run(tmp_path, load, caplog):
    whole = load(write_tree(tmp_path, ["cat/a.jpg", "dog/z.jpg"]))
    jpeg = encoded(picture(5, (200, 200)), "JPEG")
    (tmp_path / "cat/cut.jpg").write_bytes(jpeg[: len(jpeg) // 2])
    (tmp_path / "cat/empty.jpg").touch()
    (tmp_path / "dog/page.jpg").write_text("<html>404</html>")
    (tmp_path / "dog/link.jpg").symlink_to("gone.jpg")
    for _ in range(2):
        caplog.clear()
        features = load(tmp_path)
        assert (features.ids, features.labels) == (whole.ids, whole.labels)
        np.testing.assert_array_equal(features.vectors, whole.vectors)
        assert "4 of 6 images cannot be read" in caplog.text
        reasons = {"cut": "truncated", "empty": "empty", "link": "no such", "page": "not an image"}
        for (name, reason), (stem, why) in zip(
            features.unreadable.items(), reasons.items(), strict=True
        ):
            assert stem in name and why in reason and name in caplog.text


def test_a_folder_without_one_readable_image_is_an_error(tmp_path, load):
    (tmp_path / "a.jpg").write_text("no")
    with pytest.raises(UserError, match=r"no image can be read.\n  'a.jpg'"):
        load(tmp_path)


WORDS = np.rint(65535 * RAMP).astype(np.uint16)


@pytest.mark.parametrize(
    "content",
    [
        encoded(Image.fromarray(WORDS)),
        png(16, 16, 16, 2, [row.astype(">u2").tobytes() for row in colour(WORDS)]),
        tiff(WORDS),
        tiff(WORDS, byteorder=">"),
        tiff(WORDS, bigtiff=True, compression="zlib"),
        tiff(colour(WORDS), photometric="rgb"),
        tiff(RAMP.astype(np.float32)),
    ],
    ids=["png", "colour png", "tiff", "big-endian", "bigtiff", "colour tiff", "float"],
)
def test_deep_images_are_scaled_by_their_full_range(content):
    np.testing.assert_array_equal(decode(content), colour(GREY))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (tiff(3000 * RAMP.astype(np.float32)), "0 to 3000"),
        (tiff(np.full((8, 8), np.nan, np.float32)), "nan"),
        (tiff((WORDS // 2).astype(np.int16) - 500), "-500"),
        (tiff(WORDS // 16), "12 of its 16 bits"),
        (tiff(colour(WORDS // 16), photometric="rgb"), "12 of its 16 bits"),
        (png(16, 16, 16, 2, [r.astype(">u2").tobytes() for r in colour(WORDS // 16)]), "12 of"),
        (tiff(colour(RAMP.astype(np.float32)), photometric="rgb"), "TIFF"),
    ],
    ids=["float", "nan", "signed", "12-bit", "12-bit colour", "12-bit png", "float colour"],
)
def test_deep_images_that_the_rule_would_ruin_are_refused(content, reason):
    with pytest.raises(UnreadableImage, match=reason):
        decode(content)


TWELVE_BITS = np.rint(4095 * RAMP).astype(np.uint16)
TINTED = np.stack([TWELVE_BITS, TWELVE_BITS // 2, TWELVE_BITS.T], axis=-1)


@pytest.mark.parametrize(
    "content",
    [
        png(16, 16, 16, 2, [row.astype(">u2").tobytes() for row in TINTED]),
        tiff(TINTED, photometric="rgb"),
        tiff(TINTED, photometric="rgb", byteorder=">"),
        tiff(TINTED, photometric="rgb", compression="zlib", predictor=True),
    ],
    ids=["png", "tiff", "big-endian", "compressed"],
)
def test_colour_keeps_its_low_bits_under_a_white_level(content):
    np.testing.assert_array_equal(decode(content, white_level=4095), np.rint(TINTED / 4095 * 255))


def write_deep(folder, peaks, hot=()):
    folder.mkdir()
    for number, peak in enumerate(peaks):
        values = np.rint(peak * RAMP).astype(np.uint16)
        if number in hot:
            values[0], values[1, :2] = 65535, 50000
        Image.fromarray(values).save(folder / f"{number}.png")
    return folder


def test_a_set_has_one_scale_that_hot_pixels_do_not_move(tmp_path, load, tiny):
    features = load(write_deep(tmp_path / "deep", [4095, 2000, 100], hot=[0, 1]))
    assert features.recipe.backbone.white_level == 4095 and not features.unreadable
    (tmp_path / "narrow").mkdir()
    for file in (tmp_path / "deep").iterdir():
        values = np.rint(np.asarray(Image.open(file)).clip(max=4095) / 4095 * 255)
        Image.fromarray(values.astype(np.uint8)).save(tmp_path / "narrow" / file.name)
    narrow = load(tmp_path / "narrow")
    np.testing.assert_array_equal(features.vectors, narrow.vectors)
    assert features.recipe.key != narrow.recipe.key
    assert load(write_deep(tmp_path / "full", [65535, 30000])).recipe.key == narrow.recipe.key


def test_a_model_reads_a_dark_batch_on_its_own_scale(tmp_path, tiny):
    (tmp_path / "train").mkdir()
    write_deep(tmp_path / "train/bright", [4000, 3900, 3800])
    dark = write_deep(tmp_path / "train/dark", [900, 950, 1000])
    couq_dist.fit(couq_dist.Input(tmp_path / "train", tiny), tmp_path / "model")
    assert [row["label"] for row in couq_dist.predict(dark, tmp_path / "model")] == ["dark"] * 3


def test_images_with_no_scale_in_common_need_a_white_level(tmp_path, load, tiny):
    folder = write_deep(tmp_path / "mixed", [60000, 3000, 2000])
    with pytest.raises(UserError, match=r"'0.png' reaches .*--white-level"):
        load(folder)
    assert len(load(folder, backbone=tiny.model_copy(update={"white_level": 4095})).ids) == 3


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((16, 16, 13), {"photometric": "minisblack", "planarconfig": "contig"}),
        ((13, 16, 16), {"photometric": "minisblack", "planarconfig": "separate"}),
        ((3, 16, 16), {"photometric": "minisblack", "planarconfig": "separate"}),
        ((16, 16, 4), {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        ((13, 16, 16), {"photometric": "minisblack"}),
    ],
)
def test_a_multi_band_tiff_is_refused(shape, options, dtype):
    with pytest.raises(UnreadableImage, match=r"TIFF of \d+ .*bands"):
        decode(tiff(np.full(shape, np.iinfo(dtype).max, dtype), **options))


def test_a_tiff_with_a_preview_is_its_first_page():
    content = encoded(picture(0), "TIFF", save_all=True, append_images=[picture(1, (8, 8))])
    np.testing.assert_array_equal(decode(content), picture(0))


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("L", "PNG"),
        ("P", "GIF"),
        ("LA", "PNG"),
        ("RGBA", "TIFF"),
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
    ],
)
def test_every_colour_mode_becomes_rgb(mode, kind):
    decoded = decode(encoded(Image.fromarray(GREY).convert(mode), kind))
    assert decoded.mode == "RGB"
    np.testing.assert_allclose(np.asarray(decoded, int), colour(GREY), atol=4)


def test_transparency_is_laid_on_white():
    rgba = Image.fromarray(np.array([[[0, 0, 0, 0], [200, 0, 0, 255], [0, 0, 0, 128]]], np.uint8))
    assert np.asarray(decode(encoded(rgba))).tolist() == [[[255] * 3, [200, 0, 0], [127] * 3]]
    palette = encoded(Image.new("P", (2, 2)), "GIF", transparency=0)
    assert decode(palette).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_exif_rotation_is_applied_once(kind, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = np.asarray(Image.open(io.BytesIO(encoded(picture(0), kind))))
    upright = decode(encoded(picture(0), kind, exif=exif))
    np.testing.assert_array_equal(upright, np.rot90(stored, turns))


@pytest.fixture
def heic():
    stream = io.BytesIO()
    pytest.importorskip("pillow_heif").from_pillow(picture(0, (64, 64))).save(stream, quality=95)
    return stream.getvalue()


def test_heic_is_read(heic):
    assert np.abs(np.asarray(decode(heic), int) - picture(0, (64, 64))).mean() < 6


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "renamed.jpg"])
def test_heic_without_its_reader_says_how_to_get_one(tmp_path, load, monkeypatch, heic, name):
    (write_tree(tmp_path, ["a.png"]) / name).write_bytes(heic + name.encode())
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "pillow_heif", None)
        with pytest.raises(UserError, match=f"{name} is in HEIC.*pip install pillow-heif"):
            load(tmp_path)
    assert name in load(tmp_path).ids


def test_a_link_is_labelled_by_its_own_folder(tmp_path, labels_of):
    write_tree(tmp_path, ["raw/2020/a.png", "raw/2021/b.png", "set/cat/c.png"])
    (tmp_path / "set/cat/a.png").symlink_to(tmp_path / "raw/2020/a.png")
    (tmp_path / "set/dog").symlink_to(tmp_path / "raw/2021")
    (tmp_path / "set/cat/loop").symlink_to(tmp_path / "set")
    expected = {"cat/a.png": "cat", "cat/c.png": "cat", "dog/b.png": "dog"}
    assert labels_of(tmp_path / "set") == expected


def test_a_class_that_one_split_lacks_shifts_no_other(tmp_path, load):
    names = ["test/dog/c.png", "train/cat/a.png", "train/dog/b.png"]
    samples = load(write_tree(tmp_path, names)).samples
    codes, classes = samples.encode()
    assert (codes.tolist(), classes) == ([1, 0, 1], ["cat", "dog"])
    assert samples.is_test.tolist() == [True, False, False]


def test_an_image_or_a_class_called_train_is_not_a_split(tmp_path, load):
    names = ["bus/test.png", "bus/train.png", "train/a.png"]
    features = load(write_tree(tmp_path, names))
    assert (features.labels, features.is_test) == (["bus", "bus", "train"], None)


@pytest.mark.parametrize(
    ("width", "height", "reason"),
    [
        (13_000, 13_000, "160 megapixels"),
        (90_000, 90_000, "160 megapixels"),
        (9_000, 1, "one side"),
    ],
)
def test_an_oversized_image_is_refused_by_its_header(width, height, reason):
    with pytest.raises(UnreadableImage, match=reason):
        decode(png(width, height, 8, 0, []))


SOUND = [encoded(picture(0), kind) for kind in ("JPEG", "PNG", "TIFF", "WEBP", "GIF")]


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(SOUND), st.integers(0, 300), st.binary(max_size=2), st.booleans())
def test_damage_gives_a_picture_or_a_reason(content, place, noise, cut):
    damaged = content[:place] + noise + (b"" if cut else content[place + len(noise) :])
    try:
        image = decode(damaged)
    except UnreadableImage as error:
        assert str(error)
    else:
        assert image.mode == "RGB" and image.width * image.height <= decoding.MAX_PIXELS
