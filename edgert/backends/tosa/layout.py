"""Lowers the operators that only move bytes."""

from __future__ import annotations

from collections.abc import Sequence

from edgert.backends.tosa.graph import Builder, TosaTensor
from edgert.backends.tosa.integers import signed
from edgert.backends.tosa.rule import Lowering
from planner.capabilities import COPY
from planner.graph import Node
from planner.ops.layout.joining import rescales
from planner.ops.layout.padding import margins
from planner.ops.layout.permuting import permutation


def _same_bytes(builder: Builder, node: Node, inputs: Sequence[TosaTensor], rounding: str) -> TosaTensor:
    return inputs[0]


def _transpose(builder: Builder, node: Node, inputs: Sequence[TosaTensor], rounding: str) -> TosaTensor:
    return builder.transpose(inputs[0], permutation(node) or (0,))


def _pad(builder: Builder, node: Node, inputs: Sequence[TosaTensor], rounding: str) -> TosaTensor:
    fill = node.output.zero_point if node.optional(2) is None else node.value(2).item()
    return builder.pad(inputs[0], margins(node) or [(0, 0)], signed(node.output, fill))


def _concatenation_refusal(node: Node, rounding: str) -> str | None:
    return "TOSA cannot give it exactly: it rescales its inputs in float32" if rescales(node) else None


def _concatenation(builder: Builder, node: Node, inputs: Sequence[TosaTensor], rounding: str) -> TosaTensor:
    return builder.concat(inputs, node.options["axis"] % len(inputs[0].shape))


LOWERINGS = (
    Lowering(("RESHAPE", "SQUEEZE", "EXPAND_DIMS", COPY), _same_bytes),
    Lowering(("TRANSPOSE",), _transpose),
    Lowering(("PAD", "PADV2"), _pad),
    Lowering(("CONCATENATION",), _concatenation, _concatenation_refusal, data_inputs=None),
)
