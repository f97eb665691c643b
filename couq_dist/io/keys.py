"""Names for content."""

import hashlib
import json
from collections.abc import Sequence

import xxhash

DIGEST_BYTES = 16


def digest(content: bytes | memoryview) -> bytes:
    return xxhash.xxh3_128_digest(content)


def lists_digest(*lists: Sequence[object]) -> bytes:
    """The digest of the lists' JSON, which is never all in memory."""
    state = xxhash.xxh3_128(b"[")
    for number, values in enumerate(lists):
        state.update(b", [" if number else b"[")
        for start in range(0, len(values), 2**16):
            items = json.dumps(values[start : start + 2**16])[1:-1]
            state.update(f"{', ' if start else ''}{items}".encode())
        state.update(b"]")
    state.update(b"]")
    return state.digest()


def content_key(*parts: object) -> str:
    """A short, stable name for JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]
