"""Files in a local folder or behind a URI, written whole or not at all."""

import errno
import os
import posixpath
import random
import re
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO, TypeVar
from urllib.parse import parse_qsl, urlsplit
from urllib.request import url2pathname

import pyarrow as pa
from pyarrow import fs

from couq_dist.errors import UserError

Place = str | os.PathLike[str]
"""A path or a URI, as a user gives it."""

# A key is taken as it is written, as the clouds' own tools take it: "a b#1%" needs no escapes.
_URI = re.compile(
    r"(?P<scheme>[^:/]+)://(?P<bucket>[^/?]*)(?P<key>.*?)(?:\?(?P<options>[\w-]+=[^?]*))?",
    re.DOTALL,
)
_OPTIONS = {
    "s3": {"region", "scheme", "endpoint_override", "allow_bucket_creation", "tls_ca_file_path"},
    "gs": {"location", "scheme", "endpoint_override", "project_id", "retry_limit_seconds"},
}
_CREDENTIALS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or GOOGLE_APPLICATION_CREDENTIALS"

_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
# Seconds before each further try of a request, beyond the quick ones of the S3 client itself.
_BACKOFF = (0.5, 2.0, 4.0)
_REFUSAL = re.compile(
    r"ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_|SIGNATURE_|status (?!408|429)[34]\d\d"
)

T = TypeVar("T")


class StorageError(UserError):
    """Storage is out of reach or refuses us. Not an OSError, so never taken for a bad file."""


@cache
def _open_bucket(bucket: str, options: str) -> fs.FileSystem:
    if bucket.startswith("s3://"):
        default = "allow_delayed_open=true"  # one request for a small file, not three
    else:
        default = "" if "retry_limit" in options else "retry_limit_seconds=60"  # not 15 minutes
    return fs.FileSystem.from_uri(f"{bucket}?{'&'.join(filter(None, [default, options]))}")[0]


@dataclass(frozen=True)
class Location:
    """A local path, or one in an S3 or GCS bucket. It holds no credential: it is safe to print."""

    path: str  # as `filesystem` takes it
    bucket: str = ""  # "s3://name"
    options: str = ""  # the URI's query

    @classmethod
    def of(cls, place: "Place | Location") -> "Location":
        if isinstance(place, Location):
            return place
        text = os.fspath(place)
        uri = _URI.fullmatch(text)
        if uri is None:
            return cls(str(Path(text).expanduser().absolute()))
        if uri["scheme"] == "file":
            return cls.of(url2pathname(urlsplit(text).path))
        scheme, bucket, options = uri["scheme"], uri["bucket"], uri["options"] or ""
        _check_uri(scheme, bucket, options)
        name = bucket.removeprefix("anonymous@")
        path = "/".join([name, *filter(None, uri["key"].split("/"))])
        return cls(path, f"{scheme}://{bucket}", options)

    @property
    def is_local(self) -> bool:
        return not self.bucket

    @property
    def filesystem(self) -> fs.FileSystem:
        if self.is_local:
            return fs.LocalFileSystem()
        with self._reaching():
            return _open_bucket(self.bucket, self.options)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return Location(posixpath.dirname(self.path) or self.path, self.bucket, self.options)

    def __truediv__(self, name: str) -> "Location":
        return Location(posixpath.join(self.path, name), self.bucket, self.options)

    def __str__(self) -> str:
        if self.is_local:
            return self.path
        _, slash, key = self.path.partition("/")
        return f"{self.bucket}{slash}{key}{'?' if self.options else ''}{self.options}"

    def exists(self) -> bool:
        return bool(self._info().type != fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self._info().type == fs.FileType.Directory)

    def _info(self) -> fs.FileInfo:
        return self.request(lambda: self.filesystem.get_file_info(self.path))

    def locate(self, name: str) -> "Location":
        """A file named relative to this folder, by an absolute path, or by a URI."""
        if "://" not in name:
            file = self / name  # A bucket takes `..` for a name.
            return file if file.is_local else replace(file, path=posixpath.normpath(file.path))
        file = Location.of(name)
        inherits = file.bucket == self.bucket and not file.options  # the bucket's endpoint, say
        return replace(file, options=self.options) if inherits else file

    def listing(self, recursive: bool = False) -> list[fs.FileInfo]:
        """All that a folder holds, in no order. A missing folder holds nothing."""
        below = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return self.request(lambda: self.filesystem.get_file_info(below))

    def children(self) -> list["Location"]:
        """What a folder holds, by name, less hidden files. A missing folder holds nothing."""
        # From GCS, pyarrow lists no folder that lacks a marker object, so take them from the files.
        found = self.listing(recursive=self.bucket.startswith("gs://"))
        names = {info.path[len(self.path) :].strip("/").partition("/")[0] for info in found}
        return [self / name for name in sorted(names) if name and name[0] != "."]

    def read(self) -> bytes:
        """The whole of one version of the file, even while another process replaces it."""

        def settled() -> bytes:
            for _ in range(100):
                with self.filesystem.open_input_file(self.path) as file:
                    content = file.read()
                    # pyarrow asks a bucket for the size and then for that many bytes, and cuts or
                    # pads a version that arrived in between.
                    if self.is_local or file.metadata() == self._stamp():
                        return content
            raise OSError("it keeps being replaced")

        return self.request(settled)

    def read_unchanging(self) -> bytes:
        """As `read`, in one request less, for a file that nothing is meant to replace."""

        def whole() -> bytes:
            with self.filesystem.open_input_file(self.path) as file:
                return file.read()

        return self.request(whole)

    def _stamp(self) -> dict[str, bytes]:
        with self.filesystem.open_input_file(self.path) as file:
            return file.metadata()

    def write(self, content: bytes | pa.Buffer) -> None:
        """Replace the file at once: a reader or a crash never sees a part of it."""
        if self.is_local:
            with self._writable(), self.writing() as file:
                file.write(content)
            return

        def upload() -> None:
            # Closing an upload publishes it, even after an error, so all goes in one call.
            with self.filesystem.open_output_stream(self.path, None) as stream:
                stream.write(content)

        with self._writable():
            self._retried(upload)

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """A stream that replaces the file when the block ends, and only if it ends well."""
        if not self.is_local:
            with needing_room(tempfile.gettempdir()), tempfile.NamedTemporaryFile() as spool:
                yield spool
                spool.flush()
                self.write(pa.memory_map(spool.name).read_buffer())
            return
        target = Path(self.path)
        draft = target.with_name(f".{uuid.uuid4().hex}.draft")
        with self._writable(), needing_room(self):
            target.parent.mkdir(parents=True, exist_ok=True)
            file = draft.open("wb")
        try:
            with needing_room(self), file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with self._writable():
                draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def delete(self) -> None:
        """Remove a file, if it is there."""
        with self._writable(), suppress(FileNotFoundError):
            self._retried(lambda: self.filesystem.delete_file(self.path))

    def request(self, call: Callable[[], T]) -> T:
        """The result of a call that reads here. In a bucket, failures end in a `StorageError`."""
        with self._reaching():
            return self._retried(call)

    def _retried(self, call: Callable[[], T]) -> T:
        # The GCS client backs off by itself, for `retry_limit_seconds`.
        for pause in _BACKOFF if self.bucket.startswith("s3://") else ():
            try:
                return call()
            except OSError as error:
                if isinstance(error, FileNotFoundError) or _REFUSAL.search(str(error)):
                    raise
            time.sleep(pause * random.uniform(0.5, 1.5))  # so that workers do not return together
        return call()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowInvalid) as error:
            if self.is_local or isinstance(error, FileNotFoundError):
                raise
            raise StorageError(f"Cannot read {self}: {self._explain(error)}") from error

    @contextmanager
    def _writable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"Cannot write {self}: {self._explain(error)}") from error

    def _explain(self, error: Exception) -> str:
        if self.is_local:
            return f"{getattr(error, 'strerror', None) or error}."
        return f"{error}. Check the bucket's name, the endpoint and {_CREDENTIALS}."


@contextmanager
def needing_room(place: object) -> Iterator[None]:
    """Turns a full disk into one message. Other errors pass, as they may come from reading."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise StorageError(
            f"Cannot write {place}: {os.strerror(error.errno)}. Make room, and run this again."
        ) from error


def _check_uri(scheme: str, bucket: str, options: str) -> None:
    """Refuse a URI that may hold a secret, and never quote it."""
    if scheme not in _OPTIONS:
        raise UserError(f"Storage is a folder, or an s3:// or gs:// URI, not {scheme}://.")
    name = bucket.removeprefix("anonymous@") if scheme == "gs" else bucket
    settings = parse_qsl(options, keep_blank_values=True)
    if "@" in name or ":" in name or any("@" in value for _, value in settings):
        raise UserError(
            f"A storage URI holds a credential. Remove it, and set {_CREDENTIALS} "
            "in the environment."
        )
    if not name:
        raise UserError(f"A storage URI has no bucket. Write {scheme}://bucket/folder.")
    if any(key not in _OPTIONS[scheme] for key, _ in settings):
        raise UserError(
            f"The URI of {scheme}://{name} has an unknown option. It takes "
            f"{', '.join(sorted(_OPTIONS[scheme]))}; credentials go in {_CREDENTIALS}."
        )
