"""Copies of a model that show what is inside it: every layer as an output, or one operator alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from planner.graph import ABSENT, Array, Graph, Model, Operator
from planner.lower.entry import find_entry
from planner.lower.support import CALLS
from planner.tflite import write_model


def with_entry_first(model: Model, signature: str | None) -> Model:
    """Nothing calls the first subgraph, so the entry point can take its place and every call stays right."""
    entry = find_entry(model, signature)
    graph = replace(model.graphs[entry.graph], inputs=entry.inputs, outputs=entry.outputs)
    return Model((graph, *model.graphs[1:]))


def results_of(graph: Graph, op: Operator) -> list[int]:
    """The outputs that hold values."""
    return [index for index in op.outputs if graph.tensors[index].type != "resource"]


def with_outputs(model: Model, outputs: Sequence[int]) -> bytes:
    """A peer may write over a tensor that it was asked to preserve, but never over an output."""
    return write_model(Model((replace(model.graphs[0], outputs=tuple(outputs)), *model.graphs[1:])))


def computed_constants(graph: Graph) -> set[int]:
    """The tensors that follow from constants, such as weights that are widened from float16."""
    known = {ABSENT} | {i for i, tensor in enumerate(graph.tensors) if tensor.data is not None and not tensor.variable}
    found: set[int] = set()
    for op in graph.operators:
        if op.inputs and op.kind not in CALLS and all(index in known or index in found for index in op.inputs):
            found.update(op.outputs)
    return found


def alone(model: Model, op: Operator, inputs: Mapping[int, Array], constants: Mapping[int, Array]) -> bytes:
    """A model of one operator. It takes `inputs` in their order, in the shapes that they have."""
    source = model.graphs[0]
    used = dict.fromkeys(index for index in (*op.inputs, *op.outputs, *op.intermediates) if index != ABSENT)
    place = {index: at for at, index in enumerate(used)} | {ABSENT: ABSENT}
    tensors = [source.tensors[index] for index in used]
    for index, array in {**inputs, **constants}.items():
        fields = {"shape": array.shape, "signature": None, "data": constants.get(index), "origin": None}
        tensors[place[index]] = replace(source.tensors[index], **fields)
    operands, outputs, between, given = (
        tuple(place[index] for index in indices) for indices in (op.inputs, op.outputs, op.intermediates, inputs)
    )
    moved = replace(op, inputs=operands, outputs=outputs, intermediates=between)
    graph = Graph(tuple(tensors), (moved,), given, outputs)
    return write_model(Model((graph, *(model.graphs[1:] if op.kind in CALLS else ()))))
