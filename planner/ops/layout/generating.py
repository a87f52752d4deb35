"""Operators that make a tensor from shapes, scalars or a diagonal."""

from __future__ import annotations

import math

import numpy as np

from planner import limits
from planner.graph import Array, Node, Shape
from planner.ops.facts import Facts, define
from planner.ops.moves import Box, Side, define_moves, dense
from planner.ops.parameters import (
    checked_input,
    extents,
    require_counts,
    require_same_type,
    require_scalar,
    require_type,
)


def _shape_shapes(node: Node) -> list[Shape]:
    require_counts(node, 1)
    require_type(node, node.output, "output")
    return [(len(node.input(0).shape),)]


def _shape_fixed_shapes(node: Node) -> list[Shape] | None:
    # A file gives a tensor of unknown rank no extents.
    return _shape_shapes(node) if node.input(0).shape else None


def _rank_shapes(node: Node) -> list[Shape]:
    require_counts(node, 1)
    require_type(node, node.output, "output")
    return [()]


def _broadcast_args_shapes(node: Node) -> list[Shape]:
    require_counts(node, 2)
    first, second = node.input(0), node.input(1)
    require_type(node, first, "shapes")
    require_same_type(node, first, second, node.output)
    node.require(len(first.shape) == len(second.shape) == 1, "needs two vectors")
    return [max(first.shape, second.shape)]


def _no_boxes(node: Node) -> list[Box]:
    return []


def _zero_bytes(node: Node) -> Array:
    """TFLite clears these outputs without regard to a zero point."""
    return np.zeros((), node.output.dtype)


def _fill_shapes(node: Node) -> list[Shape]:
    require_counts(node, 2)
    require_same_type(node, node.input(1), node.output)
    require_scalar(node, 1, "filling")
    return [extents(node, 0, "shape")]


def _fill_value(node: Node) -> Array:
    return node.value(1).reshape(())


def _zeros_like_shapes(node: Node) -> list[Shape]:
    return [checked_input(node, 1)]


def _range_shapes(node: Node) -> list[Shape]:
    require_counts(node, 3)
    for position, what in enumerate(("start", "limit", "step")):
        require_scalar(node, position, what)
        require_same_type(node, node.input(position), node.output)
    node.require(node.output.dtype.kind in "iuf", f"cannot count in {node.output.type}")
    start, limit, step = (node.value(position).reshape(-1)[0] for position in range(3))
    problem = f"cannot go from {start} to {limit} in steps of {step}"
    node.require((step > 0 and start <= limit) or (step < 0 and start >= limit), problem)
    if node.output.dtype.kind != "f":
        return [(-((int(start) - int(limit)) // int(step)),)]
    with np.errstate(all="ignore"):
        count = float((limit - start) / step)
    node.require(count <= limits.TENSOR_BYTES, problem)
    return [(math.ceil(count),)]


def _matrix_diag_shapes(node: Node) -> list[Shape]:
    shape = checked_input(node, 1)
    node.require(shape, "needs an input of rank 1 or more")
    return [(*shape, shape[-1])]


def _matrix_diag_boxes(node: Node) -> list[Box]:
    shape = node.input(0).shape
    strides = (*dense(node.output.shape).strides[:-2], shape[-1] + 1)
    return [Box(0, 0, shape, dense(shape), Side(0, strides))]


def _matrix_set_diag_shapes(node: Node) -> list[Shape]:
    require_counts(node, 2)
    require_same_type(node, node.input(0), node.input(1), node.output)
    shape, diagonal = node.input(0).shape, node.input(1).shape
    node.require(
        len(shape) >= 2 and diagonal == (*shape[:-2], min(shape[-2:])),
        f"cannot use {list(diagonal)} as the diagonals of {list(shape)}",
    )
    return [shape]


define("SHAPE", facts=Facts(_shape_shapes, fixed_shapes=_shape_fixed_shapes, shape_only=True))
define("RANK", facts=Facts(_rank_shapes, fixed_shapes=_rank_shapes, shape_only=True))
define("BROADCAST_ARGS", facts=Facts(_broadcast_args_shapes))
define("RANGE", facts=Facts(_range_shapes))
define("MATRIX_SET_DIAG", facts=Facts(_matrix_set_diag_shapes))
define_moves("FILL", shapes=_fill_shapes, boxes=_no_boxes, fill=_fill_value)
define_moves("ZEROS_LIKE", shapes=_zeros_like_shapes, boxes=_no_boxes, fill=_zero_bytes, shape_only=True)
define_moves("MATRIX_DIAG", shapes=_matrix_diag_shapes, boxes=_matrix_diag_boxes, fill=_zero_bytes)
