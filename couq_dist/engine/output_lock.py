"""One sweep at a time in an output, since its flat tables show one grid."""

import json
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from couq_dist.errors import UserError
from couq_dist.io.location import Location, StorageError
from couq_dist.io.locks import folder_lock

SECONDS_A_BEAT = 3.0
_MISSED_BEATS = 4


def locked(output: Location) -> AbstractContextManager[None]:
    """Hold an output for the length of the block, or refuse it. A dead holder does not count."""
    return folder_lock(Path(output.path), _taken(output)) if output.is_local else _lease(output)


def _taken(output: Location) -> UserError:
    return UserError(
        f"another sweep is writing to {output}. Wait for it, stop it, or choose another --output."
    )


@contextmanager
def _lease(output: Location) -> Iterator[None]:
    """A bucket has no locks, so the holder shows that it lives by rewriting a file."""
    file, owner, over = output / ".lock", secrets.token_hex(8), threading.Event()

    def read() -> dict[str, object] | None:
        with suppress(FileNotFoundError):
            return json.loads(file.read())
        return None

    def beat() -> None:
        note = {"owner": owner, "host": socket.gethostname(), "time": time.time()}
        file.write(json.dumps(note).encode())

    def keep_beating() -> None:
        while not over.wait(SECONDS_A_BEAT):
            with suppress(StorageError):
                beat()

    if found := read():
        patience = _MISSED_BEATS * SECONDS_A_BEAT
        age = max(time.time() - float(str(found["time"])), 0)
        deadline = time.monotonic() + patience - age
        while time.monotonic() < deadline:
            time.sleep(SECONDS_A_BEAT / 4)
            if read() not in (found, None):
                raise _taken(output)
    beat()
    time.sleep(SECONDS_A_BEAT / 10)  # of two that start together, the later write stands
    if (read() or {}).get("owner") != owner:
        raise _taken(output)
    heart = threading.Thread(target=keep_beating, daemon=True)
    heart.start()
    try:
        yield
    finally:
        over.set()
        heart.join()
        with suppress(StorageError):
            file.delete()
