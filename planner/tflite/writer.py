"""Writes a `Model` as a TFLite file."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from planner.errors import ModelError
from planner.graph import Graph, Model, Operator, Quantization, Signature, Tensor
from planner.text import quoted
from planner.tflite import schema
from planner.tflite.encoder import Scalar, blob, encode, numbers
from planner.tflite.sparse import DENSE, stored_positions

Fields = dict[int, Any]


class _Pools:
    """The buffers and operator codes that all subgraphs share."""

    def __init__(self) -> None:
        self.buffers: list[Fields] = [{}]  # buffer 0 is always empty
        self.codes: dict[tuple[int, str | None, int], int] = {}
        self._shared: dict[tuple[Hashable, bytes], int] = {}

    def buffer(self, content: bytes, origin: Hashable | None = None) -> Scalar:
        index = len(self.buffers)
        if origin is not None:
            index = self._shared.setdefault((origin, content), index)
        if index == len(self.buffers):
            self.buffers.append({0: blob(content)} if content else {})
        return Scalar("I", index)

    def code(self, op: Operator) -> Scalar:
        code, name = schema.OPERATOR_CODES.get(op.kind), None
        if code is None and op.custom_options is None and op.kind.startswith(schema.UNKNOWN_OPERATOR):
            code = int(op.kind.removeprefix(schema.UNKNOWN_OPERATOR))
        elif code is None or op.custom_options is not None:
            code, name = schema.OPERATOR_CODES["CUSTOM"], op.kind
        return Scalar("I", self.codes.setdefault((code, name, op.version), len(self.codes)))


def encode_model(model: Model) -> bytes:
    pools = _Pools()
    graphs = [_graph(graph, pools) for graph in model.graphs]
    metadata = [{0: name, 1: pools.buffer(bytes(content))} for name, content in model.metadata.items()]
    codes = [
        {0: Scalar("b", max(-128, min(code, 127))), 1: name, 2: Scalar("i", version), 3: Scalar("i", code)}
        for code, name, version in pools.codes
    ]
    root = {
        0: Scalar("I", schema.VERSION),
        1: codes,
        2: graphs,
        3: model.description,
        6: metadata or None,
        7: [_signature(signature) for signature in model.signatures] or None,
        4: pools.buffers,  # last, so that the structure is not scattered among the weights
    }
    return encode(root, schema.IDENTIFIER)


def _signature(signature: Signature) -> Fields:
    def entries(tensors: Mapping[str, int]) -> list[Fields]:
        return [{0: name, 1: Scalar("I", index)} for name, index in tensors.items()]

    return {
        0: entries(signature.inputs),
        1: entries(signature.outputs),
        2: signature.name,
        4: Scalar("I", signature.graph),
    }


def _graph(graph: Graph, pools: _Pools) -> Fields:
    return {
        0: [_tensor(tensor, pools) for tensor in graph.tensors],
        1: numbers("i", graph.inputs),
        2: numbers("i", graph.outputs),
        3: [_operator(op, pools) for op in graph.operators],
        4: graph.name or None,
    }


def _tensor(tensor: Tensor, pools: _Pools) -> Fields:
    if tensor.type not in schema.TYPES:
        raise ModelError(f"tensor {quoted(tensor.name)} has the type {quoted(tensor.type)}, which TFLite lacks")
    return {
        0: numbers("i", tensor.shape),
        1: Scalar("b", schema.TYPES.index(tensor.type)),
        2: None if tensor.data is None else pools.buffer(_stored_bytes(tensor), tensor.origin),
        3: tensor.name,
        4: tensor.quantization and _quantization(tensor.quantization),
        5: Scalar("?", tensor.variable),
        6: _sparsity(tensor.sparsity) if tensor.sparsity else None,
        7: numbers("i", tensor.signature) if tensor.signature else None,
        8: Scalar("?", True),  # has_rank
    }


def _stored_bytes(tensor: Tensor) -> bytes:
    values = np.asarray(tensor.data, tensor.dtype).reshape(-1)
    if tensor.sparsity:
        values = values[stored_positions(tensor.shape, tensor.sparsity, tensor.size)]
    if tensor.type == "int4":
        nibbles = np.pad(values, (0, len(values) % 2)).view(np.uint8) & 15
        values = nibbles[0::2] | nibbles[1::2] << 4
    return values.tobytes()


def _quantization(quantization: Quantization) -> Fields:
    scales, zero_points, axis = quantization
    return {2: numbers("f", scales.tolist()), 3: numbers("q", zero_points.tolist()), 6: Scalar("i", axis)}


def _sparsity(sparsity: Mapping[str, Any]) -> Fields:
    levels = []
    for level in sparsity["dim_metadata"]:
        fields: Fields = {0: Scalar("b", level["format"]), 1: Scalar("i", level.get("dense_size", 0))}
        if level["format"] != DENSE:
            for slot, key in ((2, "array_segments"), (4, "array_indices")):
                fields[slot] = Scalar("B", 1)  # Int32Vector
                fields[slot + 1] = {0: numbers("i", level[key])}
        levels.append(fields)
    return {0: numbers("i", sparsity["traversal_order"]), 1: numbers("i", sparsity["block_map"]), 2: levels}


def _operator(op: Operator, pools: _Pools) -> Fields:
    fields: Fields = {0: pools.code(op), 1: numbers("i", op.inputs), 2: numbers("i", op.outputs)}
    if op.intermediates:
        fields[8] = numbers("i", op.intermediates)
    if op.custom_options is not None:
        fields[5] = blob(bytes(op.custom_options))
        return fields
    layout = schema.options_layout(op.kind)
    known = [field.name for field in layout.fields] if layout else []
    for name in op.options:
        if name not in known:
            raise ModelError(f"{op} has no option {quoted(name)}; it takes {', '.join(known) or 'none'}")
    if layout:
        fields[layout.code_slot] = Scalar("B", layout.code)
        fields[layout.table_slot] = {field.slot: _option(op, field) for field in layout.fields}
    return fields


def _option(op: Operator, field: schema.Field) -> Any:
    value = op.options.get(field.name, field.default)
    try:
        if field.form == "str":
            return str(value)
        if field.form == "bytes":
            # LiteRT requires a composite's attributes even when there are none.
            return blob(bytes(value)) if value or field.name == "composite_attributes" else None
        if field.form.startswith("*"):
            return numbers(field.form[1], map(field.names.index, value) if field.names else value)
        stored = field.names.index(value) if field.names and field.name in op.options else value
        struct.pack(f"<{field.form}", stored)
        return Scalar(field.form, stored)
    except (ValueError, TypeError, OverflowError, struct.error):
        choices = f"; it is one of {', '.join(field.names)}" if field.names else ""
        raise ModelError(f"{op} cannot have {quoted(value)} as its {field.name}{choices}") from None
