"""Ids and keys made from content."""

import hashlib
from typing import Any


def content_id(*parts: Any) -> str:
    """24 hex digits for a sequence of strings and buffers."""
    digest = hashlib.sha256()
    for part in parts:
        view = memoryview(part.encode(errors="surrogateescape") if isinstance(part, str) else part)
        digest.update(view.nbytes.to_bytes(8, "little"))
        digest.update(view)
    return digest.hexdigest()[:24]


def content_key(*parts: Any) -> int:
    """The same as a non-negative number that fits 64 signed bits."""
    return int(content_id(*parts)[:15], 16)
