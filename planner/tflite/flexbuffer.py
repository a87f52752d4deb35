"""Decodes the FlexBuffers maps in which custom operators keep their options."""

from __future__ import annotations

import struct
from typing import Any

_NULL, _INT, _UINT, _FLOAT, _KEY, _STRING, _INDIRECT_INT, _INDIRECT_UINT, _INDIRECT_FLOAT, _MAP, _VECTOR = range(11)
_TYPED_VECTOR, _FIXED_VECTOR, _BLOB, _BOOL, _BOOL_VECTOR = 11, 16, 25, 26, 36
_DEPTH = 16
_MOST_BYTES = 1 << 20  # larger options are a delegate's compiled program, not settings


def decode_map(content: bytes) -> dict[str, Any]:
    """Vectors become tuples. Options may be in any format, so whatever is not a sound map gives an empty one."""
    if not 3 <= len(content) <= _MOST_BYTES or content[-2] >> 2 != _MAP:
        return {}
    width = content[-1]
    try:
        return _Decoder(content).value(len(content) - 2 - width, width, content[-2], 0)
    except ValueError:
        return {}


class _Decoder:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._allowance = 8 * len(content)  # offsets may be shared, or form a loop

    def _take(self, start: int, length: int) -> bytes:
        self._allowance -= length
        if start < 0 or length < 0 or start + length > len(self._content) or self._allowance < 0:
            raise ValueError("out of bounds")
        return self._content[start : start + length]

    def _integer(self, position: int, width: int, signed: bool = False) -> int:
        if width not in (1, 2, 4, 8):
            raise ValueError("bad width")
        return int.from_bytes(self._take(position, width), "little", signed=signed)

    def _scalar(self, position: int, width: int, kind: int) -> Any:
        if kind == _FLOAT:
            if width not in (4, 8):
                raise ValueError("bad width")
            return struct.unpack("<f" if width == 4 else "<d", self._take(position, width))[0]
        number = self._integer(position, width, signed=kind == _INT)
        if kind == _NULL:
            return None
        return bool(number) if kind == _BOOL else number

    def value(self, position: int, slot_width: int, packed_type: int, depth: int) -> Any:
        kind, width = packed_type >> 2, 1 << (packed_type & 3)
        if kind in (_NULL, _INT, _UINT, _FLOAT, _BOOL):
            return self._scalar(position, slot_width, kind)
        if depth > _DEPTH:
            raise ValueError("too deep")
        start = position - self._integer(position, slot_width)
        if kind in (_INDIRECT_INT, _INDIRECT_UINT, _INDIRECT_FLOAT):
            return self._scalar(start, width, kind - _INDIRECT_INT + _INT)
        if kind == _KEY:
            return self._take(start, self._content.index(0, start) - start).decode()
        if _FIXED_VECTOR <= kind < _BLOB:
            extra, element = divmod(kind - _FIXED_VECTOR, 3)
            return self._vector(start, width, bytes([(_INT + element) << 2]) * (2 + extra), depth)
        count = self._integer(start - width, width)
        if kind in (_STRING, _BLOB):
            blob = self._take(start, count)
            return blob if kind == _BLOB else blob.decode(errors="replace")
        if kind in (_MAP, _VECTOR):
            values = self._vector(start, width, self._take(start + count * width, count), depth)
            return values if kind == _VECTOR else dict(zip(self._keys(start, width, count), values, strict=True))
        if count > len(self._content) or not (_TYPED_VECTOR <= kind < _FIXED_VECTOR or kind == _BOOL_VECTOR):
            raise ValueError("bad vector")
        element = _BOOL if kind == _BOOL_VECTOR else min(kind - _TYPED_VECTOR + _INT, _KEY)
        return self._vector(start, width, bytes([element << 2]) * count, depth)

    def _vector(self, start: int, width: int, types: bytes, depth: int) -> tuple[Any, ...]:
        return tuple(self.value(start + index * width, width, packed, depth + 1) for index, packed in enumerate(types))

    def _keys(self, start: int, width: int, count: int) -> tuple[Any, ...]:
        field = start - 3 * width
        keys = field - self._integer(field, width)
        return self._vector(keys, self._integer(field + width, width), bytes([_KEY << 2]) * count, 0)
