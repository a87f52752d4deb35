"""Turns a whole model into one TOSA graph, or says which of its operators TOSA cannot give."""

from __future__ import annotations

from functools import partial

from edgert.backends.registry import make_backends
from edgert.backends.tosa import tools
from edgert.backends.tosa.graph import MAX_ELEMENTS, MAX_RANK, Builder, TosaTensor
from edgert.backends.tosa.integers import flipped, shape_of
from edgert.backends.tosa.lowering import lower, refusal
from edgert.numerics.fixedpoint import BYTES
from edgert.runtime.plans import find_device, make_request
from planner.errors import UnsupportedError
from planner.graph import Graph, Model, Operator, describe
from planner.options import Options


def simplified(model: Model, options: Options) -> Graph:
    """The entry point with its shapes worked out and its constants folded."""
    request = make_request(model, find_device(None), options, make_backends(("tosa", "numpy"), options))
    return request.lowered().graphs[0].assigned.graph


def obstacles(graph: Graph, rounding: str) -> list[tuple[Operator, str]]:
    found = []
    for op in graph.operators:
        node = graph.node(op)
        has_state = any(tensor and tensor.variable for tensor in (*node.inputs, *node.outputs))
        if reason := "it uses a variable, and an exported graph has no state" if has_state else refusal(node, rounding):
            found.append((op, reason))
    return found


def export(graph: Graph, rounding: str) -> bytes:
    """For a graph without obstacles. Its inputs and outputs keep their order, and hold the tensors' own bytes."""
    builder = Builder()
    values: dict[int, TosaTensor] = {}
    for index in graph.inputs:
        tensor = graph.tensors[index]
        # Only an input that nothing reads can get this far with another type or size.
        if tensor.type not in BYTES or len(tensor.shape) > MAX_RANK or not 0 < tensor.size <= MAX_ELEMENTS:
            found = describe(tensor.type, tensor.shape)
            raise UnsupportedError(f"input {tensor.name!r} is {found}, which cannot be exported; remove it")
        values[index] = flipped(builder, builder.input(shape_of(tensor)), tensor.type)

    def read(op: Operator, position: int) -> TosaTensor:
        return values[op.inputs[position]]

    for op in graph.operators:
        values[op.outputs[0]] = lower(builder, graph.node(op), partial(read, op), rounding)
    results = [flipped(builder, values[index], graph.tensors[index].type) for index in graph.outputs]
    return tools.serialize(builder.finish(results, all_inputs=True))
