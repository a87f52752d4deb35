"""Lowers the operators that resize images."""

from __future__ import annotations

import numpy as np

from edgert.backends.native.lowering import Call, Lowering, Target
from edgert.backends.native.vectors import ELEMENTS, FLOAT
from edgert.numerics.fixedpoint import BYTES
from planner.graph import Array, Node
from planner.ops.resize import FRACTION_BITS, bilinear_taps, nearest_indices, streams

_BILINEAR_WORK = 12


def _refusal(node: Node) -> str | None:
    if node.input(1).data is None:
        return "its new size is not constant"
    return None if streams(node) else "its output is too tall"


def _taps(node: Node, axis: int) -> Array:
    """The C `resize_tap` of each output position."""
    lower, upper, fraction = bilinear_taps(node, axis)
    one = fraction.dtype.type(1 << FRACTION_BITS if fraction.dtype.kind == "i" else 1)
    return np.stack([lower, upper, (one - fraction).view(np.int32), fraction.view(np.int32)], axis=1)


def _lower_bilinear(node: Node, target: Target) -> list[Call]:
    output = node.output
    params = (node.input(0).shape[1], *output.shape[1:], ELEMENTS.index(output.type))
    taps = (_taps(node, 1), _taps(node, 2))
    return [Call("resize_bilinear", params, constants=taps, work=output.size * _BILINEAR_WORK)]


def _lower_nearest(node: Node, target: Target) -> list[Call]:
    output = node.output
    params = (node.input(0).shape[1], *output.shape[1:3], output.shape[3] * output.dtype.itemsize)
    indices = (nearest_indices(node, 1), nearest_indices(node, 2))
    return [Call("resize_nearest", params, constants=indices, work=output.nbytes)]


LOWERINGS = (
    Lowering(("RESIZE_BILINEAR",), (*FLOAT, *BYTES), _lower_bilinear, _refusal),
    Lowering(("RESIZE_NEAREST_NEIGHBOR",), (*FLOAT, *BYTES, "int16"), _lower_nearest, _refusal),
)
