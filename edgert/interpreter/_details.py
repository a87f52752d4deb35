"""Describes tensors and signatures in the dicts that the peers' interpreters return."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from planner.graph import Model, Shape, Tensor, has_storage


def tensor_details(tensor: Tensor, index: int, shape: Shape) -> dict[str, Any]:
    scales, zero_points, axis = tensor.quantization or ((), (), 0)
    return {
        "name": tensor.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(tensor.signature or shape, np.int32),
        "dtype": _element_class(tensor),
        "quantization": (tensor.scale, tensor.zero_point) if len(scales) == 1 else (0.0, 0),
        "quantization_parameters": {
            "scales": np.array(scales, np.float32),
            "zero_points": np.array(zero_points).astype(np.int32),
            "quantized_dimension": axis,
        },
        "sparsity_parameters": _sparsity(tensor.sparsity) if tensor.sparsity else {},
    }


def _element_class(tensor: Tensor) -> type:
    if tensor.type == "string":
        return np.bytes_
    return tensor.dtype.type if has_storage(tensor.type) and tensor.type != "resource" else np.object_


def _sparsity(fields: Mapping[str, Any]) -> dict[str, Any]:
    def converted(key: str, value: Any) -> Any:
        if key == "dim_metadata":
            return [_sparsity(level) for level in value]
        return np.array(value, np.int32) if np.ndim(value) else value

    return {key: converted(key, value) for key, value in fields.items()}


def signature_list(model: Model) -> dict[str, dict[str, dict[str, int]]]:
    """The peers list a signature's tensors by name, whatever their order in the file."""
    return {
        each.name: {"inputs": dict(sorted(each.inputs.items())), "outputs": dict(sorted(each.outputs.items()))}
        for each in model.signatures
    }
