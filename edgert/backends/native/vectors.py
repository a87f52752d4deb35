"""Parameters that the kernels in csrc/vector share."""

from __future__ import annotations

import struct

from edgert.fixedpoint import activation_range
from planner.graph import Node

FLOAT = ("float32",)
ELEMENTS = ("float32", "int32", "int8", "uint8")  # as simd.h numbers them
MOST_LINES = 64  # of a window


def float_bits(*values: float) -> tuple[int, ...]:
    """Floats as C's int32 parameters."""
    return struct.unpack(f"{len(values)}i", struct.pack(f"{len(values)}f", *values))


def float_range(node: Node) -> tuple[int, ...]:
    """The C `float_range` of the fused activation."""
    return float_bits(*activation_range(node))
