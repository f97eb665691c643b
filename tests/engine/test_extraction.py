"""Extraction over Ray's actors, and the command."""

import tarfile
import time

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from typer.testing import CliRunner

from couq_dist.cli.main import app
from couq_dist.data import digests
from couq_dist.data.loading import load_features, open_features
from couq_dist.engine.attempts import counting_attempts
from couq_dist.engine.cluster.startup import ray_session
from couq_dist.engine.extraction import extract
from couq_dist.engine.hashing import hashing_on_workers
from couq_dist.errors import UserError
from couq_dist.io import files
from couq_dist.io.location import Location
from tests.data.pictures import random_backbone, write_tree

NAMES = [f"{label}/{n:03d}.png" for label in "ab" for n in range(100)]


@pytest.fixture(scope="module")
def extraction():
    """The module under test, on a node that declares a GPU whether or not it has one."""
    with ray_session(cpus=2, gpus=1):
        from couq_dist.engine import embedding_actors as extraction

        yield extraction


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return random_backbone(tmp_path_factory.mktemp("weights"), image_size=32)


def embedders():
    found = []
    for child in psutil.Process().children(recursive=True):
        if child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
            found += [child] * ("MapWorker" in " ".join(child.cmdline()))
    return found


def test_a_killed_actor_loses_nothing_and_leaves_no_core_taken(
    tmp_path, extraction, backbone, recwarn
):
    images = write_tree(tmp_path / "images", NAMES)
    (images / "a/broken.png").write_text("no")
    features = open_features(images, backbone, store=tmp_path / "store")
    killed, counts = [], []

    def kill_once(done, total):
        counts.append((done, total))
        if done and not killed:
            killed.append(embedders()[0])
            killed[0].kill()

    extraction.extract_missing(features, "cpu", kill_once)
    assert killed and counts[-1] == (201, 201)
    assert not [each for each in recwarn if "will be removed" in str(each.message)]
    on_both_cores = extraction.ray.remote(num_cpus=2)(lambda: "free")
    assert extraction.ray.get(on_both_cores.remote(), timeout=120) == "free"
    over_ray, alone = features.load(), load_features(images, backbone, store=tmp_path / "other")
    assert over_ray.ids == NAMES and list(over_ray.unreadable) == ["a/broken.png"]
    np.testing.assert_array_equal(over_ray.vectors, alone.vectors)


@pytest.mark.parametrize("name", ["images", "images.tar", "images.parquet"])
def test_workers_give_a_large_source_the_key_that_this_process_would(
    tmp_path, extraction, backbone, monkeypatch, name
):
    images = write_tree(tmp_path / "images", NAMES[95:105])
    with tarfile.open(tmp_path / "images.tar", "w") as archive:
        archive.add(images, "images")
    contents = [(images / name).read_bytes() for name in NAMES[95:105]]
    pq.write_table(pa.table({"image": contents}), tmp_path / "images.parquet")
    expected = open_features(tmp_path / name, backbone, store=tmp_path / "here").key
    time.sleep(files.SETTLE_SECONDS)  # or a stamp may change between two looks
    monkeypatch.setattr(digests, "_BYTES_TO_SPREAD", 1)
    monkeypatch.setattr(digests, "ThreadPoolExecutor", None)  # so this process can hash nothing
    with hashing_on_workers(print):
        assert open_features(tmp_path / name, backbone, store=tmp_path / "there").key == expected


def test_a_worker_with_another_file_of_that_name_is_not_believed(tmp_path, monkeypatch):
    def with_another_file(function, pieces):
        (tmp_path / "image").write_bytes(b"another")
        results = list(map(function, pieces))
        (tmp_path / "image").write_bytes(b"ours")
        return iter(results)

    (tmp_path / "image").write_bytes(b"ours")
    monkeypatch.setattr(digests, "_BYTES_TO_SPREAD", 1)
    with digests.hashing_spread(with_another_file):
        memo = digests.DigestMemo(Location.of(tmp_path / "memo"))
        assert memo.of_each(Location.of(tmp_path), ["image"]) == [xxhash.xxh3_128_digest(b"ours")]


def test_a_piece_that_always_kills_its_actor_is_given_up(tmp_path, extraction, backbone):
    features = open_features(write_tree(tmp_path, NAMES[:2]), backbone, store=tmp_path / ".store")
    reader, beacon = features.images.reader, features.cache.embeddings / "absent"
    work = extraction.Assignment(
        features.recipe, reader, features.cache, beacon, None, "cpu", 1, 16
    )
    piece = pa.table({"file": NAMES[:2], "row": [-1, -1]})
    with counting_attempts() as attempts:
        embedder = extraction.ImageEmbedder(work, attempts)
        outcomes = [embedder(piece).to_pylist()[0] for _ in range(extraction.ATTEMPTS + 1)]
    assert [len(outcome["digests"]) for outcome in outcomes[:-1]] == [2] * extraction.ATTEMPTS
    assert "keep dying on 2 images, from 'a/000.png'" in outcomes[-1]["mistake"]


def test_a_gpu_actor_is_placed_and_its_error_is_the_users(tmp_path, extraction, backbone):
    images = write_tree(tmp_path / "images", NAMES[:2])
    features = open_features(images, backbone, store=tmp_path / "store", device="cuda")
    (images / NAMES[0]).unlink()
    with pytest.raises(UserError, match=r"^(This torch sees no GPU|A worker cannot read)"):
        extraction.extract_missing(features, "cuda")


@pytest.mark.parametrize(
    ("nodes", "device", "pool"),
    [
        ([{}, {"CPU": 2}, {"CPU": 3}], "cpu", (5, 1, 0)),
        ([{"CPU": 64}, {"CPU": 8}], "cpu", (18, 4, 0)),
        ([{"CPU": 15}], "cpu", (15, 1, 0)),
        ([{"CPU": 4}, {"CPU": 32, "GPU": 2}, {"CPU": 48, "GPU": 1}], "cuda", (3, 16, 1)),
        ([{"CPU": 2, "GPU": 4}], "cuda", (2, 1, 1)),
    ],
)
def test_the_pool_fills_the_cluster(extraction, nodes, device, pool):
    assert extraction.size_pool(nodes, device) == pool


def test_the_command_writes_a_table_and_repeats_nothing(
    tmp_path, extraction, backbone, monkeypatch
):
    images, output = write_tree(tmp_path / "images", NAMES[99:101]), tmp_path / "out/set.parquet"
    options = {
        "--output": output,
        "--backbone": backbone.name,
        "--weights": backbone.weights,
        "--image-size": 32,
        "--device": "cpu",
        "--feature-store": tmp_path / "store",
    }
    arguments = ["extract", str(images), *(f"{name}={value}" for name, value in options.items())]
    expected = load_features(images, backbone, store=tmp_path / "other").vectors.tolist()
    for _ in range(2):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (0, "")
        table = pq.read_table(output).to_pydict()
        assert table == {"id": NAMES[99:101], "label": ["a", "b"], "embedding": expected}
        monkeypatch.setattr(extraction, "extract_missing", None)


def test_the_output_overwrites_no_file_of_the_users(tmp_path):
    pq.write_table(pa.table({"embedding": [[1.0]]}), theirs := tmp_path / "theirs.parquet")
    with pytest.raises(UserError, match="not an earlier output"):
        extract(tmp_path, theirs)
    with pytest.raises(UserError, match=r"ends in \.parquet"):
        extract(tmp_path, tmp_path / "labels.csv")
