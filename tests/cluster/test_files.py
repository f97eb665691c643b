"""A folder and a real S3 server behave alike."""

import os
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from couq_dist.io.location import Location, StorageError


@pytest.fixture(params=["folder", "s3"])
def root(request, tmp_path):
    if request.param == "folder":
        return Location.of(tmp_path)
    return Location.of(request.getfixturevalue("s3").uri(tmp_path.name))


@pytest.mark.parametrize("name", ["plain", "a b#1%20?é+&.gz"])
@pytest.mark.parametrize("content", [b"", b"content"])
def test_what_is_written_is_read(root, name, content):
    file = root / "deep" / name
    assert not file.exists()
    file.write(b"earlier and longer")
    file.write(content)
    assert Location.of(str(file)).read() == content
    assert (root / "deep").children() == [file]
    file.delete()
    file.delete()
    assert not file.exists()
    with pytest.raises(FileNotFoundError):
        file.read()


def test_a_listing_is_sorted_and_leaves_out_hidden_files(root):
    for name in ("b", ".hidden", "c/inner", "a"):
        (root / name).write(b"x")
    assert [child.name for child in root.children()] == ["a", "b", "c"]
    assert (root / "absent").children() == []


def test_a_streamed_table_of_several_upload_parts_arrives(root):
    table = pa.table({"noise": [os.urandom(1 << 20) for _ in range(12)]})
    with (root / "table").writing() as stream:
        pq.write_table(table, stream)
    assert pq.read_table(pa.BufferReader((root / "table").read())) == table


def test_an_interrupted_stream_leaves_the_earlier_file(root):
    (root / "file").write(b"earlier")
    with pytest.raises(KeyboardInterrupt), (root / "file").writing() as stream:
        stream.write(b"half")
        stream.flush()
        raise KeyboardInterrupt
    assert (root / "file").read() == b"earlier"
    assert len(root.filesystem.get_file_info(pa.fs.FileSelector(root.path))) == 1


def test_a_reader_never_sees_a_mix_of_two_writers(root):
    versions = [bytes([number]) * 5000 * (1 + number % 4) for number in range(40)]

    def write_then_read(content):
        (root / "file").write(content)
        return (root / "file").read()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_then_read, versions)) <= set(versions)


def test_the_server_holds_the_key_as_it_was_written(s3):
    Location.of(s3.uri("my scans/100%25")).write(b"x")
    assert s3.files.open_input_file("couq/my scans/100%25").read() == b"x"


@pytest.mark.parametrize("use", [Location.exists, Location.children, Location.read])
def test_a_wrong_secret_is_an_error_and_not_a_missing_file(s3, monkeypatch, use):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    # Another spelling of the options, because a bucket's client is kept with its credentials.
    file = Location.of(s3.uri("file") + "&allow_bucket_creation=false")
    with pytest.raises(StorageError, match=r"s3://couq/file.*AWS_SECRET_ACCESS_KEY") as refusal:
        use(file)
    assert "wrong-secret" not in str(refusal.value)
