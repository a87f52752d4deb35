"""Parameters that the kernels in csrc/vector share."""

from __future__ import annotations

import struct

import numpy as np

from edgert.numerics.fixedpoint import activation_range
from planner.graph import Array, Node, align

FLOAT = ("float32",)
ELEMENTS = ("float32", "int32", "int8", "uint8")  # as simd.h numbers them
MOST_LINES = 64  # of a window
BYTE_LINES, BYTE_DEPTH = 8, 16  # what an int8 matrix is padded to
MOST_BYTE_TERMS = 2**15


def float_bits(*values: float) -> tuple[int, ...]:
    """Floats as C's int32 parameters."""
    return struct.unpack(f"{len(values)}i", struct.pack(f"{len(values)}f", *values))


def float_range(node: Node) -> tuple[int, ...]:
    """The C `float_range` of the fused activation."""
    return float_bits(*activation_range(node))


def byte_matrix(weights: Array) -> Array:
    """Weights whose first axis is the output channels, as csrc/vector/dots.h reads them.

    Early hybrid models label their int8 weights as uint8.
    """
    lines = weights.view(np.int8).reshape(len(weights), -1)
    padded = np.zeros((align(len(lines), BYTE_LINES), align(lines.shape[1], BYTE_DEPTH)), np.int8)
    padded[: len(lines), : lines.shape[1]] = lines
    return padded
