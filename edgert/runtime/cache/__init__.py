"""Keeps what loading a model works out, for the next start. Like bytecode, it can be deleted at any time.

An entry is a value of built-in types under a key, which is a digest of edgert's code and of all else that the value
depends on. Packed weights lie in files of their own, named by their contents, so that plans for several shapes share
one and processes share its pages. Whatever goes wrong here is a miss, and never an error.
"""

from __future__ import annotations

import mmap
import os
from _weakref import ref
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from zlib import crc32

from edgert.runtime.cache import code
from edgert.runtime.cache.folder import NAME_LETTERS, WEIGHTS, Folder, location
from edgert.runtime.digest import digest

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    Weights = tuple[str, int, int]  # a file's name, size and checksum

_MOST_SOURCE_BYTES = 16 << 20
_is_off = ContextVar("edgert's cache is off", default=False)
_mapped: dict[str, ref[mmap.mmap]] = {}


@contextmanager
def turned_off() -> Iterator[None]:
    """For the models that this thread loads meanwhile."""
    token = _is_off.set(True)
    try:
        yield
    finally:
        _is_off.reset(token)


def key_of(*parts: object) -> str | None:
    """None if the cache is off, or if a part is not plain data, whose `repr` alone says all about it."""
    if _is_off.get() or location() is None or not _is_plain(parts):
        return None
    try:
        return digest(repr((code.identity(), parts)).encode())[:NAME_LETTERS]
    except OSError:
        return None


def _is_plain(value: Any) -> bool:
    kind = type(value)
    if kind in (tuple, list, dict):
        return all(map(_is_plain, value.items() if kind is dict else value))
    return value is None or kind in (str, int, bool, float, bytes)


def load(key: str | None) -> Any:
    """None on a miss."""
    if key is not None:
        with suppress(OSError, ValueError), Folder() as folder:
            return folder.read_entry(key)
    return None


def store(key: str | None, value: Any, mode: int = 0o644) -> None:
    """`mode` says who may read it."""
    if key is not None:
        with suppress(OSError, ValueError), Folder(create=True) as folder:
            if code.is_unchanged():
                folder.write_entry(key, value, mode)


def remember(parts: object, compute: Callable[[], Any], path: object = None) -> tuple[Any, str | None]:
    """A value that depends on nothing but `parts` and the contents of the file at `path`, if any; and its key."""

    def current_key() -> str | None:
        if not isinstance(path, str) or not os.path.exists(path):
            return key_of(parts, path)
        with suppress(OSError):
            if location() and os.path.isfile(path) and os.path.getsize(path) <= _MOST_SOURCE_BYTES:
                with open(path, "rb") as file:
                    return key_of(parts, os.path.basename(path), bool(os.path.dirname(path)), digest(file.read()))
        return None

    key = current_key()
    value = load(key)
    if value is None:
        value = compute()
        key = key if key == current_key() else None
        store(key, value)
    return value, key


def load_weights(weights: Weights) -> mmap.mmap | None:
    name, size, checksum = weights
    mapping = _mapped[name]() if name in _mapped else None
    if mapping is None:
        with suppress(OSError, ValueError), Folder() as folder, open(folder.open(name), "rb", buffering=0) as file:
            found = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if len(found) == size and crc32(found) == checksum:
                mapping, _mapped[name] = found, ref(found, lambda _: _mapped.pop(name, None))
    return mapping


def store_weights(pieces: Sequence[Any], mode: int) -> Weights | None:
    """Writes the file unless it is there and whole."""
    pieces = [*pieces, b"\0"]  # an empty file cannot be mapped
    checksum = 0
    for piece in pieces:
        checksum = crc32(piece, checksum)
    weights = digest(*pieces)[:NAME_LETTERS] + WEIGHTS, sum(memoryview(piece).nbytes for piece in pieces), checksum
    with suppress(OSError, ValueError), Folder(create=True) as folder:
        if code.is_unchanged() and not has_weights(weights):
            folder.write(weights[0], pieces, mode)
        return weights
    return None


def has_weights(weights: Weights) -> bool:
    """The file is read in pieces, since mapping it would add to the process's peak memory."""
    with suppress(OSError, ValueError), Folder() as folder, open(folder.open(weights[0]), "rb", buffering=0) as file:
        checksum = 0
        while piece := file.read(1 << 18):
            checksum = crc32(piece, checksum)
        return (file.tell(), checksum) == weights[1:]
    return False
