"""Operators that keep every byte where it is."""

from __future__ import annotations

import math

from planner import limits
from planner.graph import Node, NotConstant, Shape
from planner.ops.facts import Facts, View, define
from planner.ops.moves import Box, define_moves, dense
from planner.ops.parameters import checked_axis, checked_input, integers, require_counts


def _identity(node: Node) -> list[Box]:
    shape = node.output.shape
    side = dense(shape)
    return [Box(0, 0, shape, side, side)]


def _requested_shape(node: Node) -> Shape:
    """It may hold a -1. The option counts only where the second input is not a vector of integers."""
    given = node.optional(1)
    if given is not None and given.dynamic:
        raise NotConstant
    if given is not None and len(given.shape) == 1 and given.type in ("int32", "int64"):
        return integers(node, 1, "new shape")
    shape = tuple(node.options.get("new_shape") or ())
    node.require(len(shape) <= limits.RANK, f"asks for rank {len(shape)}; the limit is {limits.RANK}")
    # Early converters wrote a scalar's shape as [0].
    return () if shape == (0,) else shape


def _reshape_shapes(node: Node) -> list[Shape]:
    source = checked_input(node, 1, 2)
    shape = _requested_shape(node)
    problem = f"cannot give the shape {list(shape)} to a tensor of shape {list(source)}"
    node.require(min(shape, default=0) >= -1 and shape.count(-1) <= 1, problem)
    if -1 in shape:
        # Where both sides are empty, the extents other than 0 decide.
        size = math.prod(extent for extent in source if extent or 0 not in shape)
        free = size // math.prod(extent for extent in shape if extent > 0)
        shape = tuple(free if extent == -1 else extent for extent in shape)
    node.require(math.prod(shape) == math.prod(source), problem)
    return [shape]


def _reshape_fixed_shapes(node: Node) -> list[Shape] | None:
    try:
        shape = _requested_shape(node)
    except NotConstant:
        return None
    return [shape] if min(shape, default=0) >= 0 else None


def _squeeze_shapes(node: Node) -> list[Shape]:
    shape = checked_input(node, 1)
    named = node.options.get("squeeze_dims") or ()
    node.require(len(named) <= limits.RANK, f"names {len(named)} axes; the limit is {limits.RANK}")
    axes = {checked_axis(node, axis, len(shape)) for axis in named}
    node.require(all(shape[axis] == 1 for axis in axes), f"cannot remove axes {list(named)} of {list(shape)}")
    axes = axes or {axis for axis, extent in enumerate(shape) if extent == 1}
    return [tuple(extent for axis, extent in enumerate(shape) if axis not in axes)]


def _expand_dims_shapes(node: Node) -> list[Shape]:
    shape = checked_input(node, 2)
    axis = checked_axis(node, integers(node, 1, "axis", 1)[0], len(shape) + 1)
    return [(*shape[:axis], 1, *shape[axis:])]


def _densify_shapes(node: Node) -> list[Shape]:
    """The reader has already made the input dense."""
    return [checked_input(node, 1)]


def _bitcast_shapes(node: Node) -> list[Shape]:
    require_counts(node, 1)
    source, output = node.input(0), node.output
    node.require(not {source.type, output.type} & {"int4", "resource"}, f"cannot read {source.type} as {output.type}")
    old, new = source.dtype.itemsize, output.dtype.itemsize
    if old >= new:
        return [source.shape if old == new else (*source.shape, old // new)]
    node.require(source.shape[-1:] == (new // old,), f"needs a last extent of {new // old}, not {list(source.shape)}")
    return [source.shape[:-1]]


def _bitcast_views(node: Node) -> list[View] | None:
    # A tensor is aligned only to its own elements.
    if node.input(0).dynamic or node.output.dtype.itemsize > node.input(0).dtype.itemsize:
        return None
    return [View(node.op.outputs[0], node.op.inputs[0], 0)]


define_moves("RESHAPE", shapes=_reshape_shapes, boxes=_identity, fixed_shapes=_reshape_fixed_shapes)
define_moves("SQUEEZE", shapes=_squeeze_shapes, boxes=_identity)
define_moves("EXPAND_DIMS", shapes=_expand_dims_shapes, boxes=_identity)
define_moves("DENSIFY", shapes=_densify_shapes, boxes=_identity)
define("BITCAST", facts=Facts(_bitcast_shapes, views=_bitcast_views))
