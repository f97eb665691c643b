"""One writer at a time in a local folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from couq_dist.errors import UserError
from couq_dist.io.location import StorageError


@contextmanager
def folder_lock(folder: Path, if_taken: UserError) -> Iterator[None]:
    """Hold the folder for the length of the block. The system frees it if the holder dies."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise if_taken from None
    except OSError as error:
        raise StorageError(f"Cannot write {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
