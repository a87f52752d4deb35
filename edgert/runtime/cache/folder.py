"""The cache's folder: where it is, which of its files can be trusted, and writing them whole within a bound."""

from __future__ import annotations

import marshal
import os
import stat
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from zlib import crc32

if TYPE_CHECKING:
    from collections.abc import Sequence

VARIABLE = "EDGERT_CACHE"
MOST_BYTES = 256 << 20
NAME_LETTERS = 40  # in hex, before the suffix
ENTRY, WEIGHTS, _PARTIAL = SUFFIXES = (".entry", ".weights", ".partial")

_LEAST_CHARGE = 64 << 10  # what any file counts as, which bounds their number too
_DAY = 24 * 3600
_CHECKSUM_BYTES = 4


def location() -> str | None:
    """None if the cache is off, or if there is no home folder to put it in."""
    named = os.environ.get(VARIABLE)
    if named == "off" or not hasattr(os, "geteuid"):
        return None
    if named:
        return named
    if os.path.isabs(caches := os.environ.get("XDG_CACHE_HOME", "")):
        return os.path.join(caches, "edgert")
    home = os.path.expanduser("~")
    return (
        os.path.join(home, ".cache", "edgert") if os.path.isabs(home) and home != "/" and os.path.isdir(home) else None
    )


def _require_trusted(status: os.stat_result, what: str) -> None:
    """An entry decides what C code does with memory, so it is trusted as code is: only ours and root's are used."""
    if status.st_uid not in (0, os.geteuid()):
        raise PermissionError(f"{what} belongs to another user")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"other users can write to {what}; `chmod go-w` mends that")


class Folder:
    """The open folder. Its files are reached through it, so the folder that was checked is the one that is used.

    Everything here raises OSError where it cannot go on.
    """

    def __init__(self, *, create: bool = False) -> None:
        path = location()
        if path is None:
            raise FileNotFoundError("the cache is off")
        if create:
            os.makedirs(path, 0o755, exist_ok=True)
        self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            _require_trusted(os.fstat(self._descriptor), "the folder")
        except OSError:
            os.close(self._descriptor)
            raise

    def __enter__(self) -> Folder:
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self._descriptor)

    def open(self, name: str) -> int:
        """A descriptor of a trusted file. Marks the file as used, with one write a day at most."""
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._descriptor)
        try:
            status = os.fstat(descriptor)
            _require_trusted(status, name)
            if not stat.S_ISREG(status.st_mode) or status.st_size > MOST_BYTES:
                raise OSError(f"{name} is not one of the cache's files")
        except OSError:
            os.close(descriptor)
            raise
        if status.st_mtime < time.time() - _DAY:
            with suppress(OSError):
                os.utime(descriptor)
        return descriptor

    def read_entry(self, key: str) -> Any:
        """An entry is a checksum, and then its own key and its value as `marshal` writes them."""
        with open(self.open(key + ENTRY), "rb", buffering=0) as file:
            content = file.readall()
        body = content[_CHECKSUM_BYTES:]
        if body and content[:_CHECKSUM_BYTES] == _checksum(body) and body.startswith(key.encode()):
            return marshal.loads(body[len(key) :])
        raise OSError(f"{key}{ENTRY} is damaged")

    def write_entry(self, key: str, value: Any, mode: int) -> None:
        body = key.encode() + marshal.dumps(value)
        self.write(key + ENTRY, [_checksum(body), body], mode)

    def write(self, name: str, pieces: Sequence[Any], mode: int) -> None:
        """The file appears whole or not at all. It is not flushed to the disk, since readers check its sum."""
        self._make_room(sum(memoryview(piece).nbytes for piece in pieces))
        partial = os.urandom(NAME_LETTERS // 2).hex() + _PARTIAL
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(partial, flags, mode & 0o644 | 0o600, dir_fd=self._descriptor), "wb") as file:
                file.writelines(pieces)
            os.replace(partial, name, src_dir_fd=self._descriptor, dst_dir_fd=self._descriptor)
        except BaseException:
            with suppress(OSError):
                self.remove(partial)
            raise

    def files(self) -> dict[str, os.stat_result]:
        """Only the cache's own, since the folder may hold other things."""
        found = {}
        for name in os.listdir(self._descriptor):
            stem, suffix = name[:NAME_LETTERS], name[NAME_LETTERS:]
            if suffix in SUFFIXES and not stem.strip("0123456789abcdef"):
                with suppress(FileNotFoundError):
                    found[name] = os.stat(name, dir_fd=self._descriptor, follow_symlinks=False)
        return found

    def remove(self, name: str) -> None:
        """A process that has the file mapped keeps its pages."""
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=self._descriptor)

    def _make_room(self, size: int) -> None:
        """Removes the files that have gone unused for longest."""
        if size > MOST_BYTES - 4 * _LEAST_CHARGE:
            raise OSError(f"{size:,} bytes are more than the cache holds")
        files = self.files()
        total = sum(max(each, _LEAST_CHARGE) for each in (size, *(status.st_size for status in files.values())))
        for name in sorted(files, key=lambda name: files[name].st_mtime_ns):
            if total <= MOST_BYTES:
                break
            self.remove(name)
            total -= max(files[name].st_size, _LEAST_CHARGE)


def _checksum(body: bytes) -> bytes:
    return crc32(body).to_bytes(_CHECKSUM_BYTES, "little")
