"""The files in a tar or zip archive, read where they lie. Nothing is unpacked to disk."""

import io
import lzma
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from pyarrow import ArrowInvalid

from couq_dist.errors import UserError
from couq_dist.io.files import is_litter
from couq_dist.io.kinds import other_kind_at
from couq_dist.io.location import Location

SUFFIXES = (".tar", ".zip", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_MOST_BYTES = 2**30  # of one file, which is held in memory
_UTF8_FLAG = 0x800
_DAMAGE = (
    *(OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(ArrowInvalid, RuntimeError, KeyError),  # too short to be one; a password; a link to nothing
)


def is_archive(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


class Archive:
    """`names` has its files in their own order, less the litter. Not for two threads at once."""

    def __init__(self, file: Location) -> None:
        self._file = file
        self._archive: zipfile.ZipFile | tarfile.TarFile
        found: list[tuple[str, Any]]
        with self._reading():
            raw = file.request(lambda: file.filesystem.open_input_file(file.path))
            self._stream = io.BufferedReader(raw, 2**13 if file.is_local else 2**22)
            if file.name.lower().endswith(".zip"):
                self._archive = zipfile.ZipFile(self._stream)
                found = [(_zipped_name(m), m) for m in self._archive.infolist() if not m.is_dir()]
            else:
                self._archive = tarfile.open(fileobj=self._stream)  # noqa: SIM115
                found = [(m.name, m) for m in _tar_members(self._archive)]
        self._members: dict[str, Any] = {}
        for written, member in found:
            name = posixpath.normpath("/" + written.replace("\\", "/")).lstrip("/")
            if is_litter(name):
                continue
            if name.encode(errors="ignore").decode() != name:
                raise UserError(f"The name of {name!r} in {file} is not UTF-8 text. Rename it.")
            if self._members.setdefault(name, member) is not member:
                raise UserError(f"{file} holds {name!r} twice. Give each file a name of its own.")
        self.names = list(self._members)

    def read(self, name: str) -> bytes:
        member = self._members[name]
        with self._reading():
            if isinstance(self._archive, zipfile.ZipFile):
                stream: IO[bytes] | None = self._archive.open(member)
                size = member.file_size
            else:
                stream, size = self._archive.extractfile(member), member.size
            if size > _MOST_BYTES:
                raise UserError(f"{name!r} in {self._file} is over 1 GiB. Take it out.")
            return stream.read(size) if stream else b""

    def close(self) -> None:
        self._archive.close()
        self._stream.close()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            reason = other_kind_at(self._file) or " ".join(str(error).split())
            raise UserError(f"Cannot read {self._file} as an archive: {reason}.") from None


def _tar_members(archive: tarfile.TarFile) -> list[tarfile.TarInfo]:
    members = archive.getmembers()
    if members and archive.fileobj:  # `tarfile` takes a cut between two files for the end.
        last = members[-1]
        archive.fileobj.seek(last.offset_data + last.size + -last.size % tarfile.BLOCKSIZE)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError(f"it is cut short or damaged after {last.name!r}")
    return [member for member in members if member.isfile() or member.islnk() or member.issym()]


def _zipped_name(member: zipfile.ZipInfo) -> str:
    """macOS and Info-ZIP write UTF-8 without the flag that says so, and Windows its code page."""
    if member.flag_bits & _UTF8_FLAG:
        return member.filename
    try:
        return member.filename.encode("cp437").decode()
    except UnicodeError:
        # Any code page but the western one comes out with box drawings, and would garble classes.
        if re.search("[\u2500-\u259f].*/", member.filename):
            raise zipfile.BadZipFile(
                f"the folder of {member.filename!r} is not named in UTF-8; unpack it on the system "
                "that made it"
            ) from None
        return member.filename
