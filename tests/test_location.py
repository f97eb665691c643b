"""What Location makes of a path or a URI. tests/cluster/test_files.py reads and writes them."""

import pickle
import traceback

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from couq_dist.errors import UserError
from couq_dist.io.keys import content_key
from couq_dist.io.location import Location, StorageError

SECRET = "hunter2"
names = st.text("ab #%?+&@:é ", min_size=1).filter(str.strip)


@settings(derandomize=True, max_examples=200)
@given(
    st.sampled_from(["/data", "s3://b", "s3://b/x/", "gs://anonymous@b/x", "s3://b/x?region=eu"]),
    st.lists(names, max_size=3),
)
def test_a_location_survives_being_printed(root, parts):
    location = Location.of(root)
    for part in parts:
        assert (location / part).parent == location
        location /= part
    assert Location.of(str(location)) == location
    assert location.name == (parts or [Location.of(root).name])[-1]


def test_a_key_is_taken_as_written():
    assert Location.of("s3://b/my scans/100%25 #1/me@lab").path == "b/my scans/100%25 #1/me@lab"
    assert Location.of("gs://anonymous@b/x").path == "b/x"


def test_a_file_uri_is_a_local_path(tmp_path):
    assert Location.of((tmp_path / "a b").as_uri()) == Location.of(tmp_path / "a b")


@pytest.mark.parametrize(
    "uri",
    [
        f"s3://key:{SECRET}@bucket/x",
        f"s3://key:{SECRET}/with/slashes@bucket/x",
        f"gs://{SECRET}@bucket/x",
        f"s3://bucket/x?secret_key={SECRET}",
        f"s3://bucket/x?region=eu&X-Amz-Signature={SECRET}",
        f"s3://bucket/x?endpoint_override=key:{SECRET}@host",
        f"https://key:{SECRET}@host/x",
    ],
)
def test_a_credential_is_refused_and_not_quoted(uri):
    with pytest.raises(UserError) as refusal:
        Location.of(uri)
    assert SECRET not in "".join(traceback.format_exception(refusal.value))


def test_a_uri_needs_a_bucket():
    with pytest.raises(UserError, match="no bucket"):
        Location.of("s3:///runs")


def test_a_location_travels_without_the_environments_credentials(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    assert SECRET.encode() not in pickle.dumps(Location.of("s3://bucket/x"))


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "runs").write_text("a file")
    with pytest.raises(StorageError, match=r"Cannot write .*runs/a/b: Not a directory"):
        (Location.of(tmp_path) / "runs/a/b").write(b"")


def test_a_key_follows_content_and_not_the_order_of_fields():
    assert content_key({"a": 1, "b": 2}) == content_key({"b": 2, "a": 1})
    assert content_key("ab", "c") != content_key("a", "bc")
