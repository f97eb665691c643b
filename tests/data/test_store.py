"""Finished work is never repeated, and stale work is never reused."""

import errno
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

from couq_dist.cli.main import app
from couq_dist.data import embedding_cache
from couq_dist.data.digests import DigestMemo
from couq_dist.data.embedding_cache import Embedded, EmbeddingCache
from couq_dist.data.loading import embed_missing, load_features, open_features
from couq_dist.errors import UserError
from couq_dist.io import files, parquet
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


def halved(content):
    return content[: len(content) // 2]


def flipped(content):
    """Within the last column's values, so that a shard's digests still read well."""
    place = len(content) // 2
    return content[:place] + bytes([content[place] ^ 255]) + content[place + 1 :]


@pytest.mark.parametrize("damage", [lambda content: b"", halved, flipped])
def test_damage_anywhere_in_the_store_is_dropped_and_redone(
    tmp_path, images, opened, settled, damage
):
    (images / "a/empty.png").touch()
    before = embedded(opened(images))
    stored = [file for file in (tmp_path / "store").rglob("*") if file.is_file()]
    assert len({file.relative_to(tmp_path).parts[1] for file in stored}) == 4
    for file in stored:
        file.write_bytes(damage(file.read_bytes()))
    after = embedded(opened(images))
    assert (after.key, list(after.unreadable)) == (before.key, ["a/empty.png"])
    np.testing.assert_array_equal(after.vectors, before.vectors)
    assert opened(images).missing == 0


def fill_the_disk(monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", refuse)


def test_a_store_that_cannot_be_written_stops_nothing(
    tmp_path, images, opened, load, settled, monkeypatch, caplog
):
    expected = load(images)
    (tmp_path / "store").write_text("a file, in which nothing can be made")
    np.testing.assert_array_equal(embedded(opened(images)).vectors, expected.vectors)
    (tmp_path / "store").unlink()
    fill_the_disk(monkeypatch)
    np.testing.assert_array_equal(embedded(opened(images)).vectors, expected.vectors)
    assert caplog.text.count("serve this run only") == 2


def test_a_full_disk_is_one_message_and_keeps_the_earlier_output(
    tmp_path, images, opened, monkeypatch
):
    embedded(features := opened(images))
    features.write(table := tmp_path / "out/table.parquet")
    before = table.read_bytes()
    fill_the_disk(monkeypatch)
    with pytest.raises(UserError, match=r"Cannot write .*table.parquet: No space left.*Make room"):
        features.write(table)
    assert [*table.parent.iterdir()] == [table] and table.read_bytes() == before


def test_interrupted_hashing_keeps_its_work(tmp_path, images, settled):
    seen, memo = [], DigestMemo(Location.of(tmp_path / "memo"))

    def compute(file):
        seen.append(file.name)
        if len(seen) == 5:
            raise KeyboardInterrupt
        return b"digest"

    with pytest.raises(KeyboardInterrupt):
        memo.of_each(Location.of(images), NAMES, compute)
    assert memo.of_each(Location.of(images), NAMES, compute) == [b"digest"] * 6
    assert len(seen) == 7


VECTORS = np.random.default_rng(0).normal(size=(400, 4)).astype(np.float32)
DIGESTS = [number.to_bytes(16, "little") for number in range(400)]  # which end in zeros


@pytest.fixture
def cache(tmp_path):
    """Forty shards of ten rows, and a later one that disagrees with the first."""
    cache = EmbeddingCache(Location.of(tmp_path / "kept"), Location.of(tmp_path / "failed"))
    for start in range(0, 400, 10):
        cache.keep([Embedded(DIGESTS[start : start + 10], VECTORS[start : start + 10], {})])
    cache.keep([Embedded(DIGESTS[:10], -VECTORS[:10], {})])
    return cache


def test_any_order_reads_each_shard_once(cache, monkeypatch):
    order = np.random.default_rng(0).integers(0, 400, 500)
    found = cache.find([DIGESTS[row] for row in order])
    read, reads = parquet.read_versioned, []
    monkeypatch.setattr(parquet, "read_versioned", lambda *a: reads.append(a) or read(*a))
    monkeypatch.setattr(embedding_cache, "_BLOCK_BYTES", 16 * 30)
    blocks = list(found.blocks(pytest.fail))
    np.testing.assert_array_equal(np.concatenate(blocks), VECTORS[order])
    assert max(map(len, blocks)) == 30 and len(reads) == 40 + 1  # and one for the width


def test_merging_changes_no_answer_and_disturbs_no_reader(tmp_path, cache):
    earlier = cache.find(DIGESTS)
    (tmp_path / "kept/notes.parquet").write_text("the user's")
    cache.compact()
    assert len([*(tmp_path / "kept").iterdir()]) == 2
    for found in (earlier, cache.find(DIGESTS)):
        np.testing.assert_array_equal(found.gather(pytest.fail), VECTORS)


def test_the_cache_command_shows_and_removes_only_what_is_ours(tmp_path, images, opened, tiny):
    def run(*options):
        return CliRunner().invoke(app, ["cache", "--feature-store", str(store), *options])

    store, larger = tmp_path / "store", tiny.model_copy(update={"image_size": 48})
    keys = [embedded(opened(images, backbone)).recipe.key for backbone in (tiny, larger)]
    theirs = [store / "notes.txt", store / "embeddings" / keys[0] / "mine.parquet"]
    for file in theirs:
        file.write_text("the user's")
    assert re.search(f"{keys[1]} +test_resnet, 48 px, float32", run().stdout)
    assert isinstance(run("--remove", "test_resnt").exception, UserError)
    run("--older-than", "1")
    run("--remove", keys[0])
    assert (opened(images).missing, opened(images, larger).missing) == (6, 0)
    run("--remove", "all")
    assert sorted(file for file in store.rglob("*") if file.is_file()) == sorted(theirs)
