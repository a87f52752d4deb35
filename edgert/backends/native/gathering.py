"""Lowers GATHER and GATHER_ND."""

from __future__ import annotations

import math

from edgert.backends.native.lowering import Call, Lowering, Target
from edgert.numerics.fixedpoint import BYTES
from planner.graph import Node
from planner.ops.indexing import gather_axes

_TYPES = (*BYTES, "int16", "int32", "int64", "float32", "bool")


def _refusal(node: Node) -> str | None:
    if not node.input(0).size:
        return "it gathers from an empty tensor"
    return "it has batch axes" if node.kind == "GATHER" and gather_axes(node)[1] else None


def _lower(node: Node, target: Target) -> list[Call]:
    source, indices = node.input(0), node.input(1)
    if node.kind == "GATHER":
        first, depth, count = gather_axes(node)[0], 1, indices.size
    else:
        first, depth, count = 0, indices.shape[-1], math.prod(indices.shape[:-1])
    slice_bytes = math.prod(source.shape[first + depth :]) * source.dtype.itemsize
    sizes = (math.prod(source.shape[:first]), count, depth, indices.dtype.itemsize, slice_bytes)
    return [Call("gather", (*sizes, *source.shape[first : first + depth]), inputs=(0, 1))]


LOWERINGS = (Lowering(("GATHER", "GATHER_ND"), _TYPES, _lower, _refusal, streams=lambda node: False),)
