"""Lowers the operators that resize images."""

from __future__ import annotations

import numpy as np

from edgert.backends.native.lowering import Call, Lowering, Target
from edgert.backends.native.ops.vectors import ELEMENTS, FLOAT
from edgert.backends.native.records import read_records
from edgert.numerics.fixedpoint import BYTES
from planner.graph import Array, Node
from planner.ops.resize import FRACTION_BITS, bilinear_taps, nearest_indices, streams

C = read_records("resize.h")

_BILINEAR_WORK = 12


def _refusal(node: Node) -> str | None:
    if node.input(1).data is None:
        return "its new size is not constant"
    return None if streams(node) else "its output is too tall"


def _taps(node: Node, axis: int) -> Array:
    """The `ert_resize_tap` of each output position."""
    lower, upper, fraction = bilinear_taps(node, axis)
    one = fraction.dtype.type(1 << FRACTION_BITS if fraction.dtype.kind == "i" else 1)
    taps = np.empty(len(lower), C.resize_tap.dtype)
    taps["lower"], taps["upper"] = lower, upper
    taps["lower_weight"], taps["upper_weight"] = (one - fraction).view(np.int32), fraction.view(np.int32)
    return taps.view(np.int32)


def _sizes(node: Node) -> dict[str, int]:
    return {"height": node.input(0).shape[1], "out_height": node.output.shape[1], "out_width": node.output.shape[2]}


def _lower_bilinear(node: Node, target: Target) -> list[Call]:
    output = node.output
    params = C.resize_bilinear_params(**_sizes(node), channels=output.shape[3], type=ELEMENTS[output.type])
    taps = (_taps(node, 1), _taps(node, 2))
    return [Call("resize_bilinear", params, constants=taps, work=output.size * _BILINEAR_WORK)]


def _lower_nearest(node: Node, target: Target) -> list[Call]:
    output = node.output
    params = C.resize_nearest_params(**_sizes(node), pixel_bytes=output.shape[3] * output.dtype.itemsize)
    indices = (nearest_indices(node, 1), nearest_indices(node, 2))
    return [Call("resize_nearest", params, constants=indices, work=output.nbytes)]


LOWERINGS = (
    Lowering(("RESIZE_BILINEAR",), (*FLOAT, *BYTES), _lower_bilinear, _refusal),
    Lowering(("RESIZE_NEAREST_NEIGHBOR",), (*FLOAT, *BYTES, "int16"), _lower_nearest, _refusal),
)
