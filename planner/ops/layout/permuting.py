"""Operators that reorder or repeat the elements of one tensor."""

from __future__ import annotations

from collections.abc import Iterable

from planner.graph import Node, Shape
from planner.ops.facts import Facts, define
from planner.ops.moves import Box, Side, define_moves, dense
from planner.ops.parameters import (
    checked_axis,
    checked_input,
    extents,
    integers,
    require_type,
)

# Up to this block size SPACE_TO_DEPTH has a box for each line of a block, so that its input can be a ring.
_STREAMED_BLOCK = 16


def _permuted(shape: Shape, order: Iterable[int]) -> Box:
    """Reads input 0 as if it had `shape`, and writes its axes in the given order."""
    strides = dense(shape).strides
    axes = [(shape[axis], strides[axis]) for axis in order]
    result = tuple(extent for extent, _ in axes)
    return Box(0, 0, result, Side(0, tuple(stride for _, stride in axes)), dense(result))


def permutation(node: Node) -> Shape:
    """The input axis that each axis of a TRANSPOSE's output comes from."""
    rank = len(node.input(0).shape)
    order = tuple(checked_axis(node, axis, rank) for axis in integers(node, 1, "permutation", rank))
    node.require(len(set(order)) == rank, f"repeats an axis in its permutation {list(order)}")
    return order


def _transpose_shapes(node: Node) -> list[Shape]:
    shape = checked_input(node, 2)
    return [tuple(shape[axis] for axis in permutation(node))]


def _transpose_boxes(node: Node) -> list[Box]:
    return [_permuted(node.input(0).shape, permutation(node))]


def _blocked_input(node: Node) -> tuple[Shape, int]:
    shape, block = checked_input(node, 1), node.options["block_size"]
    node.require(len(shape) == 4, f"needs an input of rank 4, not {len(shape)}")
    node.require(block > 0, f"has a block size of {block}")
    return shape, block


def _space_to_depth_shapes(node: Node) -> list[Shape]:
    (batch, height, width, depth), block = _blocked_input(node)
    node.require(height % block == width % block == 0, f"cannot cut {height}x{width} into blocks of {block}")
    return [(batch, height // block, width // block, depth * block * block)]


def _space_to_depth_boxes(node: Node) -> list[Box]:
    (batch, height, width, depth), block = _blocked_input(node)
    whole = _permuted((batch * height // block, block, width // block, block * depth), (0, 2, 1, 3))
    if block > _STREAMED_BLOCK:
        return [whole]
    return [
        whole._replace(
            extents=(*whole.extents[:2], 1, whole.extents[3]),
            source=whole.source._replace(offset=line * width * depth),
            target=whole.target._replace(offset=line * block * depth),
        )
        for line in range(block)
    ]


def _depth_to_space_shapes(node: Node) -> list[Shape]:
    (batch, height, width, depth), block = _blocked_input(node)
    node.require(depth % (block * block) == 0, f"cannot spread {depth} channels over blocks of {block}x{block}")
    return [(batch, height * block, width * block, depth // (block * block))]


def _depth_to_space_boxes(node: Node) -> list[Box]:
    (batch, height, width, depth), block = _blocked_input(node)
    return [_permuted((batch * height, width, block, depth // block), (0, 2, 1, 3))]


def _reversed_axes(node: Node) -> set[int]:
    named = integers(node, 1, "axes")
    axes = {checked_axis(node, axis, len(node.input(0).shape)) for axis in named}
    node.require(len(axes) == len(named), f"repeats one of its axes {list(named)}")
    return axes


def _reverse_shapes(node: Node) -> list[Shape]:
    shape = checked_input(node, 2)
    require_type(node, node.input(1), "axes")
    if node.input(1).data is not None:
        _reversed_axes(node)
    return [shape]


def _reverse_boxes(node: Node) -> list[Box]:
    shape, axes = node.output.shape, _reversed_axes(node)
    last = dense(shape, [extent - 1 if axis in axes else 0 for axis, extent in enumerate(shape)])
    strides = tuple(-stride if axis in axes else stride for axis, stride in enumerate(last.strides))
    return [Box(0, 0, shape, Side(last.offset, strides), dense(shape))]


def _reverse_sequence_shapes(node: Node) -> list[Shape]:
    shape, lengths = checked_input(node, 2), node.input(1)
    require_type(node, lengths, "lengths")
    along, batch = node.options["seq_dim"], node.options["batch_dim"]
    node.require(
        along != batch and 0 <= along < len(shape) and 0 <= batch < len(shape),
        f"needs two different axes of a tensor of rank {len(shape)}, not {along} and {batch}",
    )
    node.require(lengths.shape == (shape[batch],), f"needs {shape[batch]} lengths, not {list(lengths.shape)}")
    return [shape]


def _tile_shapes(node: Node) -> list[Shape]:
    shape = checked_input(node, 2)
    multiples = extents(node, 1, "multiples", len(shape))
    return [tuple(extent * multiple for extent, multiple in zip(shape, multiples, strict=True))]


def _tile_boxes(node: Node) -> list[Box]:
    shape = node.input(0).shape
    multiples = extents(node, 1, "multiples", len(shape))
    split = tuple(extent for pair in zip(multiples, shape, strict=True) for extent in pair)
    strides = tuple(stride for own in dense(shape).strides for stride in (0, own))
    return [Box(0, 0, split, Side(0, strides), dense(split))]


def _broadcast_to_shapes(node: Node) -> list[Shape]:
    shape = checked_input(node, 2)
    wanted = extents(node, 1, "shape")
    pairs = zip(reversed(shape), reversed(wanted), strict=False)
    node.require(
        len(shape) <= len(wanted) and all(extent in (1, other) for extent, other in pairs),
        f"cannot broadcast {list(shape)} to {list(wanted)}",
    )
    return [wanted]


def _broadcast_to_boxes(node: Node) -> list[Box]:
    given, wanted = node.input(0).shape, node.output.shape
    shape = (1,) * (len(wanted) - len(given)) + given
    strides = tuple(0 if extent == 1 else stride for extent, stride in zip(shape, dense(shape).strides, strict=True))
    return [Box(0, 0, wanted, Side(0, strides), dense(wanted))]


define_moves("TRANSPOSE", shapes=_transpose_shapes, boxes=_transpose_boxes)
define_moves("SPACE_TO_DEPTH", shapes=_space_to_depth_shapes, boxes=_space_to_depth_boxes)
define_moves("DEPTH_TO_SPACE", shapes=_depth_to_space_shapes, boxes=_depth_to_space_boxes)
define_moves("REVERSE_V2", shapes=_reverse_shapes, boxes=_reverse_boxes)
define_moves("TILE", shapes=_tile_shapes, boxes=_tile_boxes)
define_moves("BROADCAST_TO", shapes=_broadcast_to_shapes, boxes=_broadcast_to_boxes)
define("REVERSE_SEQUENCE", facts=Facts(_reverse_sequence_shapes))
