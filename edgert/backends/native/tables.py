"""Lowers any function from one byte to one byte as a table of what the numpy kernel gives."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edgert.backends.native.lowering import BYTES, Call, Lowering, Target, flip_of, row_count
from edgert.backends.protocol import Context
from planner.graph import Array, Node, Tensor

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


def _table(node: Node, target: Target) -> Array:
    from edgert.backends.numpy.evaluate import evaluator

    position = _variable(node)
    every_byte = np.arange(256, dtype=np.uint8).view(node.input(position).dtype)
    inputs, arrays = [], []
    for index in range(len(node.inputs)):
        array = every_byte if index == position else node.value(index).reshape(1)
        data = None if index == position else array
        inputs.append(replace(node.input(index), shape=array.shape, data=data, origin=None))
        arrays.append(array)
    small = Node(node.op, tuple(inputs), (replace(node.output, shape=every_byte.shape),))
    return evaluator(small, Context(target.weights.passing(), target.rounding, 1))(arrays)[0].copy()


def _lower(node: Node, target: Target) -> list[Call]:
    size = node.output.size
    params = (size // row_count(node),)
    if _is_flip(node):
        return [Call("flip", params, work=size * _FLIP_WORK)]
    return [Call("lookup", params, (_variable(node),), constants=(_table(node, target),), work=size * _LOOKUP_WORK)]


LOWERINGS = (Lowering((*_UNARY, *_BINARY), BYTES, _lower, _refusal),)
