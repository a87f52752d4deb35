"""Lowers any function from one byte to one byte as a table of what the numpy kernel gives."""

from __future__ import annotations

from edgert.backends.native.lowering import Call, Lowering, Target, row_count
from edgert.backends.native.records import read_records
from edgert.numerics.fixedpoint import BYTES, flip_of
from planner.graph import Node, Tensor

C = read_records("tables.h")

# Operators that fail on some values (LOG, SQRT, RSQRT, DIV) are left to numpy, which can say so.
_UNARY = (
    *("QUANTIZE", "LOGISTIC", "TANH", "HARD_SWISH", "LEAKY_RELU", "ELU", "GELU", "ABS", "NEG", "EXP", "SIN", "COS"),
    *("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"),
)
_BINARY = ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM")
_FLIP_WORK = 1
_LOOKUP_WORK = 12


def _is_scalar(tensor: Tensor) -> bool:
    return tensor.data is not None and tensor.size == 1


def _variable(node: Node) -> int:
    """The position of the input that the table is indexed by."""
    return int(node.kind in _BINARY and not _is_scalar(node.input(1)))


def _is_flip(node: Node) -> bool:
    """Whether it only moves values between int8 and uint8."""
    source, output = node.input(0), node.output
    if node.kind != "QUANTIZE" or source.type == output.type or source.scale != output.scale:
        return False
    return source.zero_point - flip_of(source) == output.zero_point - flip_of(output)


def _refusal(node: Node) -> str | None:
    if node.output.type not in BYTES:
        return f"it gives {' or '.join(BYTES)}, not {node.output.type}"
    if node.kind in _BINARY and not _is_scalar(node.input(1 - _variable(node))):
        return "neither input is a single constant"
    if _is_flip(node):
        return None
    from edgert.backends.numpy.evaluate import refusal

    return refusal(node)


def _lower(node: Node, target: Target) -> list[Call]:
    size = node.output.size
    params = C.lookup_params(per_row=size // row_count(node))
    if _is_flip(node):
        return [Call("lookup", params, constants=(None,), work=size * _FLIP_WORK, label="flip")]
    from edgert.backends.numpy.evaluate import byte_table

    position = _variable(node)
    table = byte_table(node, target.rounding, position)
    return [Call("lookup", params, (position,), constants=(table,), work=size * _LOOKUP_WORK)]


LOWERINGS = (Lowering((*_UNARY, *_BINARY), BYTES, _lower, _refusal),)
