"""Operators that only move data, described as strided copies. Their views and row rules follow from that."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from planner.graph import Array, Node, NotConstant, Shape, Tensor
from planner.ops import find_facts
from planner.ops.facts import Facts, Reach, RowRule, View, define, same_rows
from planner.ops.memo import per_node
from planner.values import NamedTuple


class Side(NamedTuple):
    """Element (i, j, ...) of a box is element offset + i * strides[0] + j * strides[1] + ... of a tensor."""

    offset: int
    strides: tuple[int, ...]


class Box(NamedTuple):
    """One strided copy from `node.inputs[input]` to `node.outputs[output]`."""

    input: int
    output: int
    extents: Shape
    source: Side  # its strides may be zero or negative
    target: Side


class Moves(NamedTuple):
    """A whole operator: set every output element to `fill`, if there is one, then copy the boxes in any order.

    Boxes are not empty, lie within their tensors, write no element twice, and have from 1 to 16 axes. Where
    `rows` is given:

    - a box's first axis steps through output rows one by one, and the other axes stay within that row;
    - if the box's input has a `Reach`, the first axis also steps forwards by a whole number of input rows, and the
      other axes stay within that row. Any other input is whole, never a ring.
    """

    fill: Array | None  # a scalar of the outputs' type
    boxes: tuple[Box, ...]
    rows: RowRule | None


class _Rules(NamedTuple):
    boxes: Callable[[Node], Iterable[Box]]
    fill: Callable[[Node], Array] | None
    converts: Callable[[Node], bool] | None


_RULES: dict[str, _Rules] = {}


def define_moves(
    *kinds: str,
    shapes: Callable[[Node], Sequence[Shape]],
    boxes: Callable[[Node], Iterable[Box]],
    fill: Callable[[Node], Array] | None = None,
    converts: Callable[[Node], bool] | None = None,
    **facts: Any,
) -> None:
    """`fill` is for what the boxes leave unwritten; `converts` says whether values change on the way."""
    _RULES.update(dict.fromkeys(kinds, _Rules(boxes, fill, converts)))
    define(*kinds, facts=Facts(shapes, rows=_rows, views=_views, **facts))


def moving_kinds() -> tuple[str, ...]:
    """The operators that `moves` describes."""
    find_facts("RESHAPE")
    return tuple(_RULES)


def moves(node: Node) -> Moves | None:
    """None if the operator does more than move bytes, or if where they go is known only at run time."""
    find_facts(node.kind)
    rules = _RULES.get(node.kind)
    if rules is None or (rules.converts and rules.converts(node)):
        return None
    try:
        return trace_moves(node)
    except NotConstant:
        return None


@per_node
def trace_moves(node: Node) -> Moves:
    """Where the elements go, whether or not they are converted. It may raise NotConstant."""
    if any(tensor and tensor.dynamic for tensor in node.inputs):
        raise NotConstant
    rules = _RULES[node.kind]
    boxes = [box for box in rules.boxes(node) if 0 not in box.extents]
    written = sum(math.prod(box.extents) for box in boxes)
    fill = rules.fill(node) if rules.fill and written < node.output.size else None
    return _streamed(node, fill, boxes) or Moves(fill, tuple(map(_flattened, boxes)), None)


def dense(shape: Shape, starts: Sequence[int] = ()) -> Side:
    """A tensor's own axes, from the element at `starts` on."""
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Side(sum(start * stride for start, stride in zip(starts, strides, strict=False)), strides)


def row_size(tensor: Tensor) -> int:
    return math.prod(tensor.row_shape)


_Axis = tuple[int, int, int]  # extent, source stride, target stride


def _axes(box: Box) -> list[_Axis]:
    """The axes that have more than one element, in the order in which the output is stored."""
    axes = zip(box.extents, box.source.strides, box.target.strides, strict=True)
    return sorted((axis for axis in axes if axis[0] > 1), key=lambda axis: -axis[2])


def _merged(axes: Iterable[_Axis]) -> list[_Axis]:
    merged: list[_Axis] = []
    for extent, source, target in axes:
        if merged and merged[-1][1:] == (extent * source, extent * target):
            merged[-1] = (merged[-1][0] * extent, source, target)
        else:
            merged.append((extent, source, target))
    return merged


def _with_axes(box: Box, axes: list[_Axis]) -> Box:
    extents, source, target = zip(*axes, strict=True)
    return Box(box.input, box.output, extents, Side(box.source.offset, source), Side(box.target.offset, target))


def _flattened(box: Box) -> Box:
    """The same copy in the fewest axes."""
    return _with_axes(box, _merged(_axes(box)) or [(1, 1, 1)])


def _by_rows(node: Node, box: Box) -> Box | None:
    """The same copy with the output's rows as its first axis, if one axis can step through them."""
    size = row_size(node.outputs[box.output])
    axes = _axes(box)
    across = _merged(axis for axis in axes if axis[2] >= size) or [(1, row_size(node.input(box.input)), size)]
    if len(across) > 1 or across[0][2] != size:
        return None
    box = _with_axes(box, across + _merged(axis for axis in axes if axis[2] < size))
    return box if _stays_in_row(box.extents, box.target, size) else None


def _stays_in_row(extents: Shape, side: Side, size: int) -> bool:
    spans = [(extent - 1) * stride for extent, stride in zip(extents[1:], side.strides[1:], strict=True)]
    column = side.offset % size
    return column + sum(min(span, 0) for span in spans) >= 0 and column + sum(max(span, 0) for span in spans) < size


def _streamed(node: Node, fill: Array | None, boxes: list[Box]) -> Moves | None:
    count = node.output.rows
    if count < 2 or any(output.rows != count or not output.size for output in node.outputs):
        return None
    arranged: list[Box] = []
    readers: list[list[Box]] = [[] for _ in node.inputs]
    for box in boxes:
        found = _by_rows(node, box)
        if found is None:
            return None
        arranged.append(found)
        readers[box.input].append(found)
    reach = tuple(_reach(node, group) if group else None for group in readers)
    # With every input whole, streaming would only add a copy to what a view gives for nothing.
    if not any(reach) and fill is None and _as_views(node, boxes):
        return None
    return Moves(fill, tuple(arranged), RowRule(count, reach))


def _reach(node: Node, boxes: list[Box]) -> Reach | None:
    """The rows of one input that its boxes read, if they advance through it together."""
    tensor = node.input(boxes[0].input)
    size = row_size(tensor)
    courses = {(box.target.offset // box.target.strides[0], box.extents[0], box.source.strides[0]) for box in boxes}
    if tensor.rows < 2 or len(courses) > 1 or not all(_stays_in_row(box.extents, box.source, size) for box in boxes):
        return None
    ((before, count, stride),) = courses
    step, remainder = divmod(stride, size)
    low = min(box.source.offset for box in boxes) // size
    high = max(box.source.offset for box in boxes) // size + 1
    if remainder or step < high - low:
        return None
    if step == 1 and count == tensor.rows == node.output.rows:
        return same_rows

    def reach(start: int, stop: int) -> tuple[int, int]:
        done = min(stop - before, count)
        end = high + (done - 1) * step if done > 0 else low
        return min(low + max(start - before, 0) * step, end), end

    return reach


def _as_views(node: Node, boxes: Sequence[Box]) -> list[View] | None:
    runs = list(map(_flattened, boxes))
    if any(run.source.strides != (1,) or run.target.strides != (1,) for run in runs):
        return None
    inputs, outputs, width = node.op.inputs, node.op.outputs, node.output.dtype.itemsize
    if len(runs) == len(outputs) and all(run.extents[0] == node.outputs[run.output].size for run in runs):
        return [View(outputs[run.output], inputs[run.input], run.source.offset * width) for run in runs]
    distinct = len({inputs[run.input] for run in runs}) == len(runs)
    if runs and distinct and len(outputs) == 1 and all(run.extents[0] == node.input(run.input).size for run in runs):
        return [View(inputs[run.input], outputs[0], run.target.offset * width) for run in runs]
    return None


def _views(node: Node) -> list[View] | None:
    found = moves(node)
    return _as_views(node, found.boxes) if found and found.fill is None else None


def _rows(node: Node) -> RowRule | None:
    try:
        return trace_moves(node).rows
    except NotConstant:
        return None
