"""Finished work is never repeated, and stale work is never reused."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from couq_dist.data import embedding_cache
from couq_dist.data.digests import DigestMemo
from couq_dist.data.loading import embed_missing, load_features, open_features
from couq_dist.errors import UserError
from couq_dist.io import files
from couq_dist.io.location import Location
from tests.data.pictures import picture, random_backbone, write_tree

NAMES = [f"{label}/{n:02d}.bmp" for label in "ab" for n in range(3)]


@pytest.fixture
def images(tmp_path):
    return write_tree(tmp_path / "images", NAMES)


@pytest.fixture
def opened(tmp_path, tiny):
    return lambda source, backbone=tiny: open_features(source, backbone, store=tmp_path / "store")


@pytest.fixture
def settled(monkeypatch):
    """Files count as old enough for their digests to be remembered."""
    monkeypatch.setattr(files, "SETTLE_SECONDS", -1)


def embedded(features):
    embed_missing(features)
    return features.load()


def test_moved_and_renamed_images_are_not_embedded_again(tmp_path, images, opened):
    features = opened(images)
    assert features.missing == 6
    assert embedded(features).key == features.key == opened(images).key
    moved = shutil.copytree(images, tmp_path / "moved")
    (moved / "a/00.bmp").rename(moved / "a/0.bmp")
    assert (opened(moved).missing, opened(moved).key) == (0, features.key)
    (moved / "b").rename(moved / "c")
    assert opened(moved).missing == 0 and opened(moved).key != features.key


def test_a_changed_image_alone_is_embedded_again(images, opened, settled, load):
    before = embedded(opened(images))
    path = images / NAMES[4]
    stat = path.stat()
    picture(99).save(path)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))  # and a BMP keeps its size
    changed = opened(images)
    assert changed.missing == 1 and changed.key != before.key
    after = embedded(changed).vectors
    assert (after != before.vectors).any(axis=1).tolist() == [0, 0, 0, 0, 1, 0]
    np.testing.assert_array_equal(after, load(images).vectors)


def test_copies_of_an_image_are_embedded_once(images, opened):
    shutil.copy(images / NAMES[0], images / "b/copy.bmp")
    features = opened(images)
    assert features.missing == 6
    vectors = embedded(features).vectors
    np.testing.assert_array_equal(vectors[0], vectors[-1])


def test_all_that_changes_an_embedding_has_its_own_key(tmp_path, images, opened, tiny):
    first = embedded(opened(images))
    other_weights = random_backbone(tmp_path, seed=1).weights
    for change in ({"weights": other_weights}, {"image_size": 48}, {"precision": "bfloat16"}):
        other = opened(images, tiny.model_copy(update=change))
        assert other.missing == 6 and other.key != first.key
        assert (other.recipe.space == first.recipe.space) == ("precision" in change)
    same = {"weights": shutil.copy(tiny.weights, other_weights), "label": "mine"}
    assert opened(images, tiny.model_copy(update=same)).key == first.key


def test_an_interrupted_extraction_keeps_its_work(tmp_path, opened, load, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    images = write_tree(tmp_path / "many", [f"{n}.png" for n in range(40)])

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embed_missing(opened(images), progress=interrupt)
    assert opened(images).missing == 24
    monkeypatch.setattr(embedding_cache, "_BLOCK_BYTES", 3000)
    np.testing.assert_array_equal(embedded(opened(images)).vectors, load(images).vectors)


def test_an_image_that_changes_meanwhile_poisons_nothing(images, opened, load):
    features = opened(images)
    picture(99).save(images / NAMES[0])
    with pytest.raises(UserError, match=r"a/00\.bmp' changed while"):
        embed_missing(features)
    write_tree(images, NAMES)
    assert opened(images).missing == 1
    np.testing.assert_array_equal(embedded(opened(images)).vectors, load(images).vectors)


def test_two_writers_share_a_store(images, opened, load):
    with ThreadPoolExecutor(2) as pool:
        both = list(pool.map(embedded, [opened(images), opened(images)]))
    for features in both:
        np.testing.assert_array_equal(features.vectors, load(images).vectors)


@pytest.mark.parametrize(("settle", "reads"), [(-1, 6), (60, 12)])
def test_a_file_is_read_once_unless_it_is_fresh(tmp_path, images, monkeypatch, settle, reads):
    monkeypatch.setattr(files, "SETTLE_SECONDS", settle)
    seen = []
    memo = DigestMemo(Location.of(tmp_path / "memo"))
    for _ in range(2):
        found = memo.of_each(Location.of(images), NAMES, lambda f: seen.append(f) or f.read())
        assert found == [(images / name).read_bytes() for name in NAMES]
    assert len(seen) == reads


def test_a_finished_source_is_loaded_without_torch(images, tiny, common_store, load):
    load(images)
    script = f"""
import sys
from couq_dist.data.loading import load_features
features = load_features({str(images)!r}, {tiny.model_dump()}, store={str(common_store)!r})
print(len(features.vectors), {{"torch", "timm", "ray", "sklearn"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "6 set()\n"


def test_a_written_table_is_the_same_data_set(tmp_path, opened, monkeypatch):
    monkeypatch.setattr(embedding_cache, "_BLOCK_BYTES", 1)
    features = opened(
        write_tree(tmp_path / "set", ["test/a/1.png", "train/a/2.png", "train/3.png"])
    )
    direct = embedded(features)
    table = tmp_path / "set.parquet"
    assert features.write(table) == 3
    again = load_features(table, store=tmp_path / "store")
    assert (again.ids, again.labels, again.recipe) == (direct.ids, direct.labels, direct.recipe)
    assert again.is_test.tolist() == [True, False, False]
    np.testing.assert_array_equal(again.vectors, direct.vectors)


def test_a_samples_picture_is_found_by_its_id_alone(images, opened):
    features = opened(images)
    np.testing.assert_array_equal(features.image(NAMES[2]), picture(2))
    assert features.image(f"../images/{NAMES[2]}") is None
