"""Tells one state of edgert's own code from another, so that no entry outlives the code that made it."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from functools import cache

import numpy as np

from edgert.installation import IMPORTED_AT, ROOT
from edgert.runtime.cache.folder import NAME_LETTERS, Folder
from edgert.runtime.digest import digest

_Files = dict[str, tuple[int, int, int]]  # by path from the root: the size, and the times of the last changes


def _scan() -> _Files:
    """Raises OSError where the packages are not plain folders, as in a zip file."""
    files: _Files = {}
    # A checkout has the bundled devices beside the packages, and an installation has them inside.
    is_checkout = not os.path.isdir(os.path.join(ROOT, "planner", "configs"))
    folders = ["edgert", "planner", *["configs"] * is_checkout]
    for folder in folders:
        with os.scandir(os.path.join(ROOT, folder)) as entries:
            for entry in entries:
                if not entry.is_dir():
                    status = entry.stat()
                    files[f"{folder}/{entry.name}"] = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                elif entry.name != "__pycache__":
                    folders.append(f"{folder}/{entry.name}")
    return files


_first_scan = cache(_scan)


def _name(*parts: object) -> str:
    return digest(repr((sys.version, np.__version__, parts)).encode())[:NAME_LETTERS]


def _stamp(files: _Files) -> str:
    return digest(np.array(list(files.values()), np.int64), "\0".join(files).encode(), _name().encode())


def _seal_key(files: _Files) -> str:
    return _name("seal", len(files), sum(size for size, _, _ in files.values()))


def _contents(files: _Files) -> str:
    parts = []
    for path in sorted(files):
        with open(os.path.join(ROOT, path), "rb") as file:
            parts += [path, digest(file.read())]
    return _name(parts)


@cache
def identity() -> str:
    """A name for the code as this process found it, from its files' sizes and times.

    Copying an installation changes those times. So a cache that was filled to be shipped has a seal: its identity with
    a digest of the files' contents. Where the contents are the same, that identity is taken over.
    """
    files = _first_scan()
    stamp = _stamp(files)
    with suppress(OSError), Folder() as folder:
        sealed, contents = folder.read_entry(_seal_key(files))
        if sealed != stamp and contents == _contents(files):
            return sealed
    return stamp


def seal(folder: Folder) -> None:
    files = _first_scan()
    folder.write_entry(_seal_key(files), (identity(), _contents(files)), 0o644)


def is_unchanged() -> bool:
    """False if a file has changed since edgert was imported, when this process may be running a mix of two states."""
    files, now = _scan(), time.time_ns()
    return files == _first_scan() and not any(IMPORTED_AT <= changed <= now for _, _, changed in files.values())
