"""Encodes a tree of plain values as a FlatBuffer."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import Any, TypeAlias

from planner.values import NamedTuple

ALIGNMENT = 16


class Scalar(NamedTuple):
    code: str  # of `struct`
    value: Any


class Vector(NamedTuple):
    content: bytes
    length: int
    alignment: int = 4


class InTail(NamedTuple):
    """Something already encoded, at this position of the bytes that will follow the new ones."""

    position: int


# A dict is a table by slot, in which None is an absent field. A list is a vector of tables.
Value: TypeAlias = "Scalar | Vector | InTail | str | dict[int, Any] | list[Any]"


def numbers(code: str, values: Iterable[Any]) -> Vector:
    items = tuple(values)
    return Vector(struct.pack(f"<{len(items)}{code}", *items), len(items), max(4, struct.calcsize(f"<{code}")))


def blob(content: bytes) -> Vector:
    return Vector(content, len(content), ALIGNMENT)


def encode(root: dict[int, Any], identifier: bytes) -> bytes:
    """The length is a multiple of ALIGNMENT, so that a tail keeps its own alignment."""
    encoder = _Encoder(identifier)
    encoder.link(0, root)
    encoder.pad(ALIGNMENT)
    for field, position in encoder.tail_links:
        struct.pack_into("<I", encoder.out, field, len(encoder.out) + position - field)
    return bytes(encoder.out)


class _Encoder:
    """Offsets point forwards, so each parent is written first, and patched as its children follow."""

    def __init__(self, identifier: bytes) -> None:
        self.out = bytearray(4) + identifier
        self.tail_links: list[tuple[int, int]] = []
        self._vtables: dict[bytes, int] = {}

    def pad(self, alignment: int, ahead: int = 0) -> int:
        self.out += bytes(-(len(self.out) + ahead) % alignment)
        return len(self.out)

    def link(self, field: int, value: Value) -> None:
        if isinstance(value, InTail):
            self.tail_links.append((field, value.position))
        else:
            struct.pack_into("<I", self.out, field, self._write(value) - field)

    def _write(self, value: Value) -> int:
        if isinstance(value, dict):
            return self._table({slot: field for slot, field in value.items() if field is not None})
        if isinstance(value, str):
            text = value.encode(errors="replace")
            return self._write(Vector(text + b"\0", len(text)))
        if isinstance(value, list):
            start = self._write(Vector(bytes(4 * len(value)), len(value)))
            for index, item in enumerate(value):
                self.link(start + 4 + 4 * index, item)
            return start
        assert isinstance(value, Vector)
        start = self.pad(value.alignment, ahead=4)
        self.out += struct.pack("<I", value.length)
        self.out += value.content
        return start

    def _table(self, fields: dict[int, Any]) -> int:
        body = bytearray(4)
        offsets = [0] * (max(fields, default=-1) + 1)
        alignment = 4
        for slot, field in fields.items():
            packed = struct.pack(f"<{field.code}", field.value) if isinstance(field, Scalar) else bytes(4)
            alignment = max(alignment, len(packed))
            body += bytes(-len(body) % len(packed))
            offsets[slot] = len(body)
            body += packed
        vtable = struct.pack(f"<{len(offsets) + 2}H", 4 + 2 * len(offsets), len(body), *offsets)
        if vtable not in self._vtables:
            self._vtables[vtable] = self.pad(2)
            self.out += vtable
        start = self.pad(alignment)
        struct.pack_into("<i", body, 0, start - self._vtables[vtable])
        self.out += body
        for slot, field in fields.items():
            if not isinstance(field, Scalar):
                self.link(start + offsets[slot], field)
        return start
