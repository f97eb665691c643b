"""Names for content."""

import hashlib
import json

import xxhash

DIGEST_BYTES = 16


def digest(content: bytes) -> bytes:
    return xxhash.xxh3_128_digest(content)


def content_key(*parts: object) -> str:
    """A short, stable name for JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]
