"""What a program sees of a model: its entry points, and their inputs and outputs, as data that the cache can hold."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from edgert.lazy import errors, graph

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from planner.graph import Model, Shape, Tensor


class TensorInfo:
    """A tensor of the file without its data."""

    def __init__(
        self,
        name: str,
        type: str,
        storage: str | None,
        role: str,
        shape: Shape,
        signature: Shape | None,
        quantization: tuple[list[float], list[int], int],
        sparsity: dict[str, Any],
    ) -> None:
        self.name, self.type, self.shape, self.signature = name, type, shape, signature
        self.role = role  # "constant", "variable" or "computed"
        self.dtype = np.dtype(storage or object)
        self.scales, self.zero_points, self.axis = quantization
        self.sparsity = sparsity

    def takes(self, shape: Shape) -> bool:
        """Whether the file lets it have a shape."""
        allowed = self.signature or self.shape
        return shape == self.shape or (
            len(shape) == len(allowed) and all(want in (-1, got) for want, got in zip(allowed, shape, strict=True))
        )

    def __str__(self) -> str:
        return graph.describe(self.type, self.signature or self.shape)


class EntryPoint:
    """A subgraph with its inputs and outputs in the order in which the caller passes and gets them."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.graph: int = fields["graph"]
        self.inputs: tuple[int, ...] = fields["inputs"]
        self.outputs: tuple[int, ...] = fields["outputs"]
        self.input_names: tuple[str, ...] = fields["input_names"]
        self.output_names: tuple[str, ...] = fields["output_names"]
        self.positions: Mapping[str, int] = fields["positions"]  # every name that an input answers to
        self.tensors = {index: TensorInfo(*info) for index, info in fields["tensors"].items()}
        self.shapes = tuple(self.tensors[index].shape for index in self.inputs)

    def shapes_with(self, named: Any) -> tuple[Shape, ...]:
        """Every input's shape: the file's, except where `named` gives another that the file allows."""
        if not named:
            return self.shapes
        if not hasattr(named, "items") or any(np.ndim(shape) != 1 for shape in named.values()):
            raise errors.InputError("shapes must map the names of inputs to their shapes")
        shapes = list(self.shapes)
        for name, extents in named.items():
            position, shape = input_position(self, name), tuple(map(plain_number, extents))
            tensor = self.tensors[self.inputs[position]]
            if not tensor.takes(shape):
                raise errors.InputError(f"input {name!r} is {tensor}, so it cannot take the shape {list(shape)}")
            shapes[position] = shape
        return tuple(shapes)


def input_position(entry: Any, name: str) -> int:
    """For an `EntryPoint`, or the planner's `Entry`."""
    if name not in entry.positions:
        raise errors.InputError(f"the model has no input {name!r}; it has {', '.join(map(repr, entry.input_names))}")
    return entry.positions[name]


def plain_number(number: Any) -> Any:
    return int(number) if isinstance(number, np.integer) else number


def describe_model(model: Model) -> dict[str | None, dict[str, Any]]:
    """The fields of each `EntryPoint`, by signature. None is the first subgraph."""
    from planner.lower.entry import find_entry

    described = {}
    for name in (None, *(each.name for each in model.signatures)):
        entry = find_entry(model, name)
        tensors = model.graphs[entry.graph].tensors
        ends = {index: describe_tensor(tensors[index]) for index in (*entry.inputs, *entry.outputs)}
        described[name] = {**entry._asdict(), "tensors": ends}
    return described


def describe_tensor(tensor: Tensor) -> Sequence[Any]:
    """The arguments of its `TensorInfo`."""
    scales, zero_points, axis = tensor.quantization or ((), (), 0)
    storage = tensor.dtype.name if graph.has_storage(tensor.type) else None
    quantization = (_listed(scales), _listed(zero_points), axis)
    role = "variable" if tensor.variable else "computed" if tensor.data is None else "constant"
    sparsity = _listed(tensor.sparsity or {})
    return tensor.name, tensor.type, storage, role, tensor.shape, tensor.signature, quantization, sparsity


def _listed(value: Any) -> Any:
    """The same with lists in place of arrays."""
    if hasattr(value, "items"):
        return {key: _listed(item) for key, item in value.items()}
    return list(map(_listed, value)) if isinstance(value, list | tuple) else np.asarray(value).tolist()
