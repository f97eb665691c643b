"""Files that users take for their data, and that are something else."""

from couq_dist.io.location import Location, StorageError

_HEAD_BYTES = 100
_WORKBOOK_PARTS = (b"[Content_Types].xml", b"docProps/", b"xl/", b"_rels/")
_OPEN_DOCUMENT = b"application/vnd.oasis.opendocument.spreadsheet"


def other_kind(content: bytes) -> str | None:
    """What a file that begins so is, and the remedy, if it is one of the usual mistakes."""
    head = content[:_HEAD_BYTES]
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; fetch the file itself with `git lfs pull`"
    is_zipped_workbook = head.startswith(b"PK\3\4") and head[30:].startswith(_WORKBOOK_PARTS)
    if is_zipped_workbook or head.startswith(b"\xd0\xcf\x11\xe0") or _OPEN_DOCUMENT in head:
        return "it is a workbook; save its sheet as CSV UTF-8"
    return None if head else "the file is empty"


def other_kind_at(file: Location) -> str | None:
    """The same for a file that could not be read as what its name says."""
    try:
        with file.filesystem.open_input_file(file.path) as stream:
            return other_kind(stream.read(_HEAD_BYTES))
    except (OSError, StorageError):
        return None
