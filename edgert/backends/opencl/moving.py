"""Lowers the operators that only move data, such as PAD, TRANSPOSE and CONCATENATION, to strided copies."""

from __future__ import annotations

from edgert.backends.opencl.launch import (
    MOST_AXES,
    NUMBERS,
    Launch,
    Lowering,
    Operand,
    Uploader,
    output_offset,
    walk_fields,
)
from edgert.backends.protocol import Placed
from planner.capabilities import COPY
from planner.graph import Node
from planner.ops.moves import Box, Moves, Side, moves, moving_kinds

_MOST_BOXES = 64  # each is a launch


def _whole(node: Node, source_stride: int) -> Box:
    return Box(0, 0, (node.output.size,), Side(0, (source_stride,)), Side(0, (1,)))


def _moves(node: Node) -> Moves | None:
    return Moves(None, (_whole(node, 1),), None) if node.kind == COPY else moves(node)


def _refusal(node: Node) -> str | None:
    if node.output.type not in NUMBERS:
        return f"it moves {', '.join(NUMBERS)}, not {node.output.type}"
    found = _moves(node)
    if found is None:
        return "it converts values, or where they go is known only at run time"
    if len(found.boxes) > _MOST_BOXES or any(len(box.extents) > MOST_AXES for box in found.boxes):
        return f"it makes at most {_MOST_BOXES} copies of {MOST_AXES} axes each"
    return None


def _copy(placed: Placed, box: Box, source: Operand) -> Launch:
    reading = Side(source.offset + box.source.offset, box.source.strides)
    writing = Side(output_offset(placed, box.output) + box.target.offset, box.target.strides)
    walk = walk_fields(box.extents, reading, writing)
    return Launch("move", (source.buffer,), (*walk, placed.node.output.dtype.itemsize), walk[0])


def _lower(placed: Placed, uploader: Uploader) -> list[Launch]:
    found = _moves(placed.node)
    assert found is not None
    launches = [_copy(placed, box, uploader.input(placed, box.input)) for box in found.boxes]
    if found.fill is not None:
        launches.insert(0, _copy(placed, _whole(placed.node, 0), Operand(uploader.table(found.fill.reshape(1)), 0)))
    return launches


LOWERINGS = dict.fromkeys((COPY, *moving_kinds()), Lowering(NUMBERS, _refusal, _lower, checks_types=True))
