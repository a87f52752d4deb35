"""Reads what earlier starts worked out. Like bytecode, the cache can be deleted at any time.

An entry is a value of built-in types under a key, which is a digest of edgert's code and of all else that the value
depends on. Packed weights lie in files of their own, named by their contents, so that plans for several shapes share
one and processes share its pages. Whatever goes wrong is a miss, and never an error. Without the compiled module there
is no cache.
"""

from __future__ import annotations

import marshal
import mmap
import os
import stat
import sys
import time
from _thread import start_new_thread
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np

from edgert.runtime.forks import new_lock

if TYPE_CHECKING:
    from collections.abc import Sequence

try:
    from edgert.backends.native._core import checksum, survey
    from edgert.backends.native._core import digest as digest

    IS_AVAILABLE = True
except ImportError:
    from hashlib import blake2b

    IS_AVAILABLE = False

    def digest(*pieces: Any) -> str:
        return blake2b(b"".join(pieces), digest_size=32).hexdigest()


VARIABLE = "EDGERT_CACHE"
MOST_BYTES = 256 << 20
ENTRY, WEIGHTS = ".entry", ".weights"
NAME_LETTERS = 64  # of a digest
ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))

is_off = ContextVar("is_off", default=False)  # for the models that one thread loads
_DAY = 24 * 3600
_surveying = new_lock()
_mapped: dict[str, ref[mmap.mmap]] = {}


def location() -> str | None:
    """None if the cache is off, or if there is no home folder to put it in."""
    named = os.environ.get(VARIABLE)
    if named == "off" or is_off.get() or not IS_AVAILABLE:
        return None
    if named:
        return named
    if os.path.isabs(caches := os.environ.get("XDG_CACHE_HOME", "")):
        return os.path.join(caches, "edgert")
    home = os.path.expanduser("~")
    has_home = os.path.isabs(home) and home != "/" and os.path.isdir(home)
    return os.path.join(home, ".cache", "edgert") if has_home else None


def open_trusted(name: str | None = None, folder: int | None = None) -> int:
    """A descriptor of the cache's folder, or of a file in the open folder. Raises OSError if it cannot be trusted.

    An entry decides what C code does with memory, so it is trusted as code is: only ours and root's are used.
    """
    path = name or location()
    if path is None:
        raise FileNotFoundError("the cache is off")
    flags = os.O_NOFOLLOW | os.O_NONBLOCK if name else os.O_DIRECTORY
    descriptor = os.open(path, os.O_RDONLY | flags, dir_fd=folder)
    try:
        status = os.fstat(descriptor)
        if status.st_uid not in (0, os.geteuid()):
            raise PermissionError("it belongs to another user")
        if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise PermissionError("other users can write to it, which `chmod go-w` mends")
        if name and (not stat.S_ISREG(status.st_mode) or status.st_size > MOST_BYTES):
            raise OSError("it is not one of the cache's files")
    except OSError:
        os.close(descriptor)
        raise
    # The files that have gone unused for longest are removed first. Marking one takes a write a day at most.
    if name and status.st_mtime < time.time() - _DAY:
        with suppress(OSError):
            os.utime(descriptor)
    return descriptor


def _opener(name: str, flags: int) -> int:
    folder = open_trusted()
    try:
        return open_trusted(name, folder)
    finally:
        os.close(folder)


def load(key: str | None) -> Any:
    """None on a miss. An entry's file is a digest of its key and its value, and then the value."""
    if key is not None:
        with suppress(OSError, ValueError), open(key + ENTRY, "rb", buffering=0, opener=_opener) as file:
            content = file.readall()
            if content[:NAME_LETTERS] == digest(key.encode(), value := content[NAME_LETTERS:]).encode():
                return marshal.loads(value)
    return None


def weights_name(pieces: Sequence[Any]) -> str:
    """Half a digest, which tells weights apart, and a checksum, which a start can check much faster."""
    return digest(*pieces)[: NAME_LETTERS // 2] + checksum(*pieces)


def load_weights(name: str) -> mmap.mmap | None:
    mapping = _mapped.get(name, lambda: None)()
    if mapping is None:
        with suppress(OSError, ValueError), open(name + WEIGHTS, "rb", buffering=0, opener=_opener) as file:
            found = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            if name.endswith(checksum(found)):
                mapping, _mapped[name] = found, ref(found, lambda _: _mapped.pop(name, None))
    return mapping


def key_of(*parts: object) -> str | None:
    """None if the cache is off, or if a part is not plain data, whose `repr` alone says all about it."""
    if location() is None or not _is_plain(parts) or (code := code_identity()) is None:
        return None
    return _key(code, parts)


def _key(*parts: object) -> str:
    return digest(repr((sys.version, np.__version__, parts)).encode())


def _is_plain(value: Any) -> bool:
    kind = type(value)
    if kind in (tuple, list, dict):
        return all(map(_is_plain, value.items() if kind is dict else value))
    return value is None or kind in (str, int, bool, float, bytes)


def code_folders() -> list[bytes]:
    """Of the C, only the records are read as files. The rest counts as the compiled module."""
    names = ["edgert", "planner", "edgert/backends/native/csrc/records"]
    # A checkout has the bundled devices beside the packages, and an installation has them inside.
    is_checkout = not os.path.isdir(os.path.join(ROOT, "planner", "configs"))
    return [os.fsencode(os.path.join(ROOT, name)) for name in names + ["configs"] * is_checkout]


@cache
def _first_survey() -> tuple[str, int, int] | None:
    try:
        return survey(*code_folders())
    except OSError:
        return None


def _surveyed() -> tuple[str, int, int] | None:
    with _surveying:
        return _first_survey()


def code_stamp() -> tuple[str, str]:
    """A digest of the sizes and times of edgert's files as this process first found them, and their seal's key."""
    if (found := _surveyed()) is None:
        raise OSError("edgert's files cannot be listed")
    return found[0], _key("seal", found[1])


def code_contents() -> str:
    """A digest of the contents of the same files."""
    found = []
    for top in code_folders():
        for folder, below, names in os.walk(top):
            below[:] = [name for name in below if name not in (b"__pycache__", b"csrc") and not name.startswith(b".")]
            for name in (name for name in names if not name.startswith(b".")):
                with open(path := os.path.join(folder, name), "rb") as file:
                    found.append((path.removeprefix(top), digest(file.read())))
    return _key(sorted(found))


@cache
def code_identity() -> str | None:
    """A name for this state of edgert's code; None where the packages are not plain folders, as in a zip file.

    It is the stamp. But copying an installation changes its files' times, so a cache that was filled to be shipped has
    a seal: its identity, with a digest of the contents. Where the contents are the same, that identity is taken over.
    """
    try:
        stamp, seal = code_stamp()
        sealed, contents = load(seal) or (stamp, None)
        return sealed if sealed == stamp or contents == code_contents() else stamp
    except OSError:
        return None


# Looking at every file is a seventh of a small model's start, so another core does it while the imports go on.
if location() is not None:
    with suppress(RuntimeError):
        start_new_thread(_surveyed, ())
