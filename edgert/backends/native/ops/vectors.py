"""Parameters that the kernels in csrc/kernels/vector share."""

from __future__ import annotations

import numpy as np

from edgert.backends.native.lowering import C
from edgert.numerics.fixedpoint import activation_range
from planner.graph import Array, Node, align

FLOAT = ("float32",)
ELEMENTS = {"float32": C.FLOAT32, "int32": C.INT32, "int8": C.INT8, "uint8": C.UINT8}
MOST_BYTE_TERMS = 2**15


def float_range(node: Node) -> bytes:
    """The `ert_float_range` of the fused activation."""
    low, high = activation_range(node)
    return C.float_range(low=low, high=high)


def byte_matrix(weights: Array) -> Array:
    """Weights whose first axis is the output channels, as csrc/kernels/vector/dots.h reads them.

    Early hybrid models label their int8 weights as uint8.
    """
    lines = weights.view(np.int8).reshape(len(weights), -1)
    padded = np.zeros((align(len(lines), C.BYTE_LINES), align(lines.shape[1], C.BYTE_DEPTH)), np.int8)
    padded[: len(lines), : lines.shape[1]] = lines
    return padded
