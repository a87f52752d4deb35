"""Content hashes, without the time and the megabytes that `hashlib` takes to load OpenSSL."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

try:
    from _blake2 import blake2b
except ImportError:  # an interpreter built without its own BLAKE2
    from hashlib import blake2b

if TYPE_CHECKING:
    from collections.abc import Iterable


def digest(*pieces: Any) -> str:
    return digest_all(pieces)


def digest_all(pieces: Iterable[Any]) -> str:
    """BLAKE2b-256 of contiguous buffers, one after another, in hex."""
    hasher = blake2b(digest_size=32)
    for piece in pieces:
        hasher.update(piece)
    return hasher.hexdigest()
