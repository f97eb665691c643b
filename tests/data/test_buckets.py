"""What a bucket's client gets from a stand-in server on this machine."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from couq_dist.io import location
from couq_dist.io.location import Location, StorageError


@pytest.fixture
def serve(monkeypatch):
    """Answers each request with the status and body that a function of its path gives."""
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"):
        monkeypatch.setenv(name, "true")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = self.server.answer(self.path)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    def start(answer):
        server.answer = answer
        return f"scheme=http&endpoint_override=127.0.0.1:{server.server_port}"

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield start
        server.shutdown()


def test_gcs_folders_are_listed_though_no_object_marks_them(serve):
    def listing(path):
        names = ["set/cat/a.png", "set/dog/b.png", "set/list.txt"]
        if "delimiter" in parse_qs(urlsplit(path).query):
            names = names[-1:]
        items = [{"bucket": "b", "name": name, "size": "1"} for name in names]
        return 200, json.dumps({"items": items}).encode()

    folder = Location.of(f"gs://anonymous@b/set?{serve(listing)}")
    assert [child.name for child in folder.children()] == ["cat", "dog", "list.txt"]


@pytest.mark.parametrize(("status", "tries"), [(507, 4), (403, 1)])
def test_s3_is_asked_again_after_a_failure_but_not_after_a_refusal(
    serve, monkeypatch, status, tries
):
    pauses = []
    monkeypatch.setattr(location.time, "sleep", pauses.append)
    options = serve(lambda path: (200, b"abc") if is_back and pauses else (status, b""))
    file, is_back = Location.of(f"s3://b/a.png?region=eu-west-1&{options}"), False
    with pytest.raises(StorageError, match=r"Cannot read s3://b/a.png"):
        file.read_unchanging()
    assert len(pauses) == tries - 1
    if pauses:
        is_back = not pauses.clear()
        assert file.read_unchanging() == b"abc" and len(pauses) == 1
