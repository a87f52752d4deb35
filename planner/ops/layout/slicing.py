"""Operators that read or replace a regular part of a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from planner.errors import Error, InputError, ModelError
from planner.graph import Node, Shape
from planner.ops.facts import Facts, define
from planner.ops.moves import Box, Side, define_moves, dense
from planner.ops.parameters import integers, require_counts, require_same_type, require_type
from planner.values import NamedTuple


class _Cut(NamedTuple):
    """The elements taken along one axis of the input."""

    start: int
    length: int
    step: int = 1


def _check_bounds(node: Node, cuts: Sequence[_Cut], error: type[Error]) -> None:
    for axis, (cut, extent) in enumerate(zip(cuts, node.input(0).shape, strict=True)):
        last = cut.start + (cut.length - 1) * cut.step
        if cut.length < 0 or (cut.length and not (0 <= cut.start < extent and 0 <= last < extent)):
            raise error(f"{node.op} takes {cut.length} elements from {cut.start} on, but axis {axis} has {extent}")


def _cut_box(node: Node, cuts: Sequence[_Cut]) -> list[Box]:
    # Constant starts have passed the shape rule, so only those from a run's inputs can fail here.
    _check_bounds(node, cuts, InputError)
    lengths = tuple(cut.length for cut in cuts)
    first = dense(node.input(0).shape, [cut.start for cut in cuts])
    strides = tuple(stride * cut.step for stride, cut in zip(first.strides, cuts, strict=True))
    return [Box(0, 0, lengths, Side(first.offset, strides), dense(lengths))]


def _check_operands(node: Node, count: int) -> None:
    require_counts(node, count)
    require_same_type(node, node.input(0), node.output)
    starts, lengths = node.input(1), node.input(2)
    require_type(node, starts, "starts")
    node.require(starts.size == lengths.size, f"has {starts.size} starts for {lengths.size} ends or sizes")


def _slice_cuts(node: Node) -> list[_Cut]:
    shape = node.input(0).shape
    axes = zip(shape, integers(node, 1, "starts", len(shape)), integers(node, 2, "sizes", len(shape)), strict=True)
    return [_Cut(start, extent - start if size == -1 else size) for extent, start, size in axes]


def _slice_shapes(node: Node) -> list[Shape]:
    _check_operands(node, 3)
    sizes = integers(node, 2, "sizes", len(node.input(0).shape))
    # A window of a fixed size keeps a static shape wherever a run puts it.
    cuts = [_Cut(0, size) for size in sizes] if node.input(1).data is None and -1 not in sizes else _slice_cuts(node)
    _check_bounds(node, cuts, ModelError)
    return [tuple(cut.length for cut in cuts)]


def _slice_boxes(node: Node) -> list[Box]:
    return _cut_box(node, _slice_cuts(node))


def _flagged(node: Node, mask: str, entry: int) -> bool:
    return bool(node.options[f"{mask}_mask"] >> entry & 1)


def _strided_cut(node: Node, entry: int, extent: int, begin: int, end: int, step: int) -> _Cut:
    node.require(step != 0, "has a stride of 0")
    first = None if _flagged(node, "begin", entry) else begin
    taken = range(extent)[first : None if _flagged(node, "end", entry) else end : step]
    if _flagged(node, "shrink_axis", entry):
        return _Cut(taken.start, 1)
    if node.options.get("offset"):
        return _Cut(taken.start, max(-(-end // step), 0), step)
    return _Cut(taken.start, len(taken), step)


def _strided_cuts(node: Node, begins: Shape) -> tuple[list[_Cut], Shape]:
    """A cut for each axis of the input, and the output's shape, in which axes may have come and gone."""
    shape, count = node.input(0).shape, len(begins)
    ends, steps = integers(node, 2, "ends", count), integers(node, 3, "strides", count)
    ellipses = [entry for entry in range(count) if _flagged(node, "ellipsis", entry)]
    added = [entry for entry in range(count) if _flagged(node, "new_axis", entry) and entry not in ellipses]
    unnamed = len(shape) - (count - len(ellipses) - len(added))
    node.require(len(ellipses) <= 1, "has more than one ellipsis")
    node.require(unnamed >= 0, f"slices {len(shape) - unnamed} axes of a tensor of rank {len(shape)}")
    cuts: list[_Cut] = []
    result: list[int] = []
    for entry in range(count):
        axis = len(cuts)
        if entry in ellipses:
            cuts += [_Cut(0, extent) for extent in shape[axis : axis + unnamed]]
            result += shape[axis : axis + unnamed]
        elif entry in added:
            result.append(1)
        else:
            cuts.append(_strided_cut(node, entry, shape[axis], begins[entry], ends[entry], steps[entry]))
            if not _flagged(node, "shrink_axis", entry):
                result.append(cuts[-1].length)
    rest = shape[len(cuts) :]
    return cuts + [_Cut(0, extent) for extent in rest], (*result, *rest)


def _strided_slice_shapes(node: Node) -> list[Shape]:
    _check_operands(node, 4)
    if node.options.get("offset") and node.input(1).data is None:
        # The ends are lengths, so the shape holds for any starts.
        return [_strided_cuts(node, (0,) * len(integers(node, 2, "ends")))[1]]
    cuts, shape = _strided_cuts(node, integers(node, 1, "starts"))
    _check_bounds(node, cuts, ModelError)
    return [shape]


def _strided_slice_boxes(node: Node) -> list[Box]:
    return _cut_box(node, _strided_cuts(node, integers(node, 1, "starts"))[0])


def _update_slice_shapes(node: Node) -> list[Shape]:
    require_counts(node, 3)
    operand, update, starts = node.input(0), node.input(1), node.input(2)
    require_same_type(node, operand, update, node.output)
    require_type(node, starts, "starts")
    rank = len(operand.shape)
    node.require(starts.shape == (rank,), f"needs {rank} starts, not {list(starts.shape)}")
    node.require(
        len(update.shape) == rank and all(new <= old for new, old in zip(update.shape, operand.shape, strict=True)),
        f"cannot fit {list(update.shape)} into {list(operand.shape)}",
    )
    return [operand.shape]


define_moves("SLICE", shapes=_slice_shapes, boxes=_slice_boxes)
define_moves("STRIDED_SLICE", shapes=_strided_slice_shapes, boxes=_strided_slice_boxes)
define("DYNAMIC_UPDATE_SLICE", facts=Facts(_update_slice_shapes, in_place=True))
