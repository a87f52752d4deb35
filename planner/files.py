"""Reads text as people save it, and writes files whole or not at all."""

from __future__ import annotations

import codecs
import contextlib
import os
import stat

from planner.errors import InputError
from planner.text import printable

TEXT_BYTES = 16 << 20


def read_text(path: str | os.PathLike[str], limit: int = TEXT_BYTES) -> str:
    """A text file of at most `limit` bytes, decoded as by `decode_text`."""
    name = printable(os.fspath(path))
    try:
        # Asked before opening, because opening a pipe waits for a writer.
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise InputError(f"{name} is {kind}. Pass a text file")
        if status.st_size > limit:
            raise InputError(f"{name} has {status.st_size:,} bytes, past the limit of {limit:,}. Check the path")
        with open(path, "rb") as file:
            content = file.read(status.st_size)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {name}: {failure_reason(error)}") from None
    return decode_text(content, name)


def decode_text(content: bytes, name: str) -> str:
    """UTF-8, or UTF-16 with a byte-order mark. The mark is dropped, and every line ends in a line feed."""
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: this is not UTF-8 or UTF-16 text. Save the file as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{name} holds zero bytes, so it is not UTF-8 text. Check the path, or save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """After any failure the path holds what it held before. A link's target is replaced, not the link."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # Renaming over something like /dev/stdout would destroy it.
            with open(path, "wb") as file:
                file.write(content)
        else:
            _replace(os.path.realpath(path), content)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot write {printable(os.fspath(path))}: {failure_reason(error)}") from None


def _replace(target: str, content: bytes) -> None:
    temporary = os.path.join(os.path.dirname(target), f".edgert-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            # There may be no old file, and a FAT card has no modes.
            with contextlib.suppress(OSError):
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def failure_reason(error: Exception) -> str:
    """The system's words for a failure, without the number and path that Python adds."""
    return getattr(error, "strerror", None) or str(error)
