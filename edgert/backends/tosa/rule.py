"""The form of the rule that lowers one kind of operator to TOSA."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from edgert.backends.tosa.graph import Builder, Value
from planner.graph import Node


def _accept(node: Node, rounding: str) -> str | None:
    return None


class Rule(NamedTuple):
    kinds: tuple[str, ...]
    # Takes the builder, the operator, the values of its data inputs and the rounding; gives its one output.
    lower: Callable[[Builder, Node, Sequence[Value], str], Value]
    # Asked only of 8-bit operators of a size that TOSA allows, whose other inputs are constants.
    refusal: Callable[[Node, str], str | None] = _accept
    data_inputs: int | None = 1  # how many of the first inputs hold data, not parameters; None for all

    def data_positions(self, node: Node) -> range:
        return range(len(node.inputs) if self.data_inputs is None else self.data_inputs)


def quantization_refusal(node: Node, data_inputs: int = 1) -> str | None:
    for tensor in (*map(node.input, range(data_inputs)), node.output):
        limits = np.iinfo(tensor.dtype)
        if not 0 < tensor.scale < np.inf:
            return "it takes only quantized integers"
        if not limits.min <= tensor.zero_point <= limits.max:
            return f"TOSA has no zero point of {tensor.zero_point} for {tensor.type}"
    return None
