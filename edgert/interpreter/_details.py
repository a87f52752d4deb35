"""Describes tensors, operators and signatures in the dicts that the peers' interpreters return."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from edgert.runtime.interface import TensorInfo

if TYPE_CHECKING:
    from collections.abc import Mapping

    from edgert.runtime.interface import EntryPoint
    from planner.graph import Graph, Shape


def tensor_details(tensor: TensorInfo, index: int, shape: Shape) -> dict[str, Any]:
    return {
        "name": tensor.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(tensor.signature or shape, np.int32),
        "dtype": _element_class(tensor),
        "quantization": (tensor.scales[0], tensor.zero_points[0]) if len(tensor.scales) == 1 else (0.0, 0),
        "quantization_parameters": {
            "scales": np.array(tensor.scales, np.float32),
            "zero_points": np.array(tensor.zero_points, np.int64).astype(np.int32),
            "quantized_dimension": tensor.axis,
        },
        "sparsity_parameters": _sparsity(tensor.sparsity),
    }


def operator_details(graph: Graph, index: int) -> dict[str, Any]:
    op = graph.operators[index]

    def classes(indices: tuple[int, ...]) -> list[type]:
        return [_element_class(TensorInfo.of(graph.tensors[each])) for each in indices if each >= 0]

    return {
        "index": index,
        "op_name": op.kind,
        "inputs": np.array(op.inputs, np.int32),
        "outputs": np.array(op.outputs, np.int32),
        "operand_types": classes(op.inputs),
        "result_types": classes(op.outputs),
    }


def _element_class(tensor: TensorInfo) -> type:
    return {"string": np.bytes_, "resource": np.object_}.get(tensor.type, tensor.dtype.type)


def _sparsity(fields: Mapping[str, Any]) -> dict[str, Any]:
    def converted(key: str, value: Any) -> Any:
        if key == "dim_metadata":
            return [_sparsity(level) for level in value]
        return np.array(value, np.int32) if isinstance(value, list) else value

    return {key: converted(key, value) for key, value in fields.items()}


def signature_details(entry: EntryPoint) -> dict[str, dict[str, int]]:
    """The peers list a signature's tensors by name, whatever their order in the file."""
    return {
        "inputs": dict(sorted(zip(entry.input_names, entry.inputs, strict=True))),
        "outputs": dict(sorted(zip(entry.output_names, entry.outputs, strict=True))),
    }
