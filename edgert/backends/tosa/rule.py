"""The form of the rule that lowers one kind of operator to TOSA."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from edgert.backends.tosa.graph import Builder, TosaTensor
from edgert.numerics.fixedpoint import zero_point_refusal
from planner.capabilities import no_refusal
from planner.graph import Node


class Lowering(NamedTuple):
    kinds: tuple[str, ...]
    # Takes the builder, the operator, the values of its data inputs and the rounding; gives its one output.
    lower: Callable[[Builder, Node, Sequence[TosaTensor], str], TosaTensor]
    # Asked only of 8-bit operators of a size that TOSA allows, whose other inputs are constants.
    refusal: Callable[[Node, str], str | None] = no_refusal
    data_inputs: int | None = 1  # how many of the first inputs hold data, not parameters; None for all

    def data_positions(self, node: Node) -> range:
        return range(len(node.inputs) if self.data_inputs is None else self.data_inputs)


def quantization_refusal(node: Node, data_inputs: int = 1) -> str | None:
    tensors = (*map(node.input, range(data_inputs)), node.output)
    if not all(0 < tensor.scale < np.inf for tensor in tensors):
        return "it takes only quantized integers"
    return zero_point_refusal(*tensors)
