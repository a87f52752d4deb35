"""Content hashes, without the megabytes that `hashlib` loads with OpenSSL."""

from __future__ import annotations

import mmap
from typing import Any

try:
    from _blake2 import blake2b
except ImportError:  # an interpreter built without its own BLAKE2
    from hashlib import blake2b

_CHUNK = 1 << 18


def digest(content: Any) -> str:
    """BLAKE2b-256 of a contiguous buffer, in hex. A mapped file's pages are given back as they are read."""
    hasher = blake2b(digest_size=32)
    if not isinstance(content, mmap.mmap):
        hasher.update(content)
        return hasher.hexdigest()
    with memoryview(content) as view:
        for start in range(0, len(view), _CHUNK):
            hasher.update(view[start : start + _CHUNK])
            release_pages(content, start, start + _CHUNK)
    return hasher.hexdigest()


def release_pages(mapping: mmap.mmap, start: int, stop: int) -> None:
    """Drops a range of a read-only file mapping from resident memory; it is read again if touched."""
    if hasattr(mmap, "MADV_DONTNEED"):
        start -= start % mmap.PAGESIZE
        mapping.madvise(mmap.MADV_DONTNEED, start, min(stop, len(mapping)) - start)
