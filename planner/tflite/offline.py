"""Adds TFLite Micro's offline memory plan to a model's file."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

from planner.errors import InputError
from planner.graph import Model
from planner.tflite.encoder import ALIGNMENT, InTail, Scalar, blob, encode
from planner.tflite.flatbuffer import Flatbuffer, Table
from planner.tflite.schema import IDENTIFIER, VERSION
from planner.tflite.writer import encode_model

_NAME = "OfflineMemoryAllocation"
_FORMAT_VERSION = 1
_KEPT_SLOTS = (1, 2, 3, 5, 7, 8, 9)  # all of the root's references but its buffers and metadata


def add_offline_plan(model: Model, offsets: Sequence[Sequence[int]]) -> bytes:
    """Puts a new root in front of the original bytes, so that whatever the reader passes over survives too."""
    original = bytearray(encode_model(model) if model.source is None else model.source)
    root = Flatbuffer(original).root()
    buffers: list[Any] = [InTail(start) for start in root.targets(4)] or [{}]
    entries = zip(root.targets(6), root.tables(6), strict=True)
    metadata: list[Any] = [InTail(start) for start, entry in entries if entry.text(0) != _NAME]
    metadata.append({0: _NAME, 1: Scalar("I", len(buffers))})
    buffers.append({0: blob(_plan_words(model, offsets))})
    kept = {slot: InTail(root.target(slot)) for slot in _KEPT_SLOTS if root.target(slot)}
    for reference in kept.values():
        root.file.check(reference.position, 4)  # the reader passes over some of them
    moved = _absolute_offsets(root)  # first, because it checks the buffers that no tensor uses
    head = encode({0: Scalar("I", VERSION), 4: buffers, 6: metadata, **kept}, IDENTIFIER)
    for position, offset in moved.items():
        struct.pack_into("<Q", original, position, offset + len(head))
    return head + original


def _plan_words(model: Model, offsets: Sequence[Sequence[int]]) -> bytes:
    expected = [len(graph.tensors) for graph in model.graphs]
    given = [len(row) for row in offsets]
    if given != expected:
        raise InputError(f"an offline plan needs an offset for each tensor of each subgraph: {expected}, not {given}")
    words = [offset for row in offsets for offset in row]
    for offset in words:
        if offset != -1 and not (0 <= offset < 2**31 and offset % ALIGNMENT == 0):
            raise InputError(f"an offline plan's offsets are -1 or multiples of {ALIGNMENT} below 2 GiB, not {offset}")
    return struct.pack(f"<{3 + len(words)}i", _FORMAT_VERSION, len(offsets), len(words), *words)


def _absolute_offsets(root: Table) -> dict[int, int]:
    """The fields that count from the start of the file, by position: those of data stored after the flatbuffer."""
    fields = [(buffer, 1) for buffer in root.tables(4)]
    fields += [(op, 9) for graph in root.tables(2) for op in graph.tables(3)]
    found = {table.position(slot): table.scalar(slot, "Q") for table, slot in fields}
    return {position: offset for position, offset in found.items() if 1 < offset <= root.file.size}
