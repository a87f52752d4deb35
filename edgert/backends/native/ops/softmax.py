"""Lowers 8-bit SOFTMAX."""

from __future__ import annotations

from edgert.backends.native.lowering import Call, Lowering, Target, row_count
from edgert.backends.native.records import read_records
from edgert.numerics.fixedpoint import BYTES, flip_of
from edgert.numerics.scaling import softmax_scaling
from planner.graph import Node

C = read_records("tables.h")

_WORK = 128


def _refusal(node: Node) -> str | None:
    return None if node.output.type in BYTES else f"it gives {' or '.join(BYTES)}, not {node.output.type}"


def _lower(node: Node, target: Target) -> list[Call]:
    source, output = node.input(0), node.output
    depth = output.shape[-1]
    per_row = output.size // (depth * row_count(node))
    params = C.softmax_params(per_row=per_row, depth=depth, input_flip=flip_of(source), output_flip=flip_of(output))
    exps = softmax_scaling(node, target.rounding).exps
    return [Call("softmax", params, constants=(exps,), work=output.size * _WORK)]


LOWERINGS = (Lowering(("SOFTMAX",), BYTES, _lower, _refusal),)
