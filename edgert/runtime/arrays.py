"""The caller's side of a run: what the model takes and gives, and the checks on the arrays that stand for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgert.numerics.fixedpoint import round_half_away
from planner.errors import InputError
from planner.graph import Array, Shape, Tensor, describe
from planner.lower.entry import Entry, input_position, takes_shape


@dataclass(frozen=True)
class TensorSpec:
    """An input or output. real = scale * (stored - zero_point); `scale` is 0.0 where it is not quantized."""

    name: str
    shape: Shape  # as planned; -1 for the extents of an output whose shape depends on data
    dtype: np.dtype[Any]
    scale: float
    zero_point: int

    def quantize(self, values: Any) -> Array:
        """Real values as this tensor stores them, rounded and clamped as QUANTIZE does."""
        if not self.scale or self.dtype.kind not in "iu":
            return np.asarray(values).astype(self.dtype)
        limits = np.iinfo(self.dtype)
        steps = np.clip(np.asarray(values, np.float32) / np.float32(self.scale), -(2.0**40), 2.0**40)
        if np.isnan(steps).any():
            raise InputError(f"the values for {self.name!r} hold NaN, which {self.dtype} cannot store")
        stored = round_half_away(steps.astype(np.float64)) + self.zero_point
        return np.asarray(np.clip(stored, limits.min, limits.max)).astype(self.dtype)

    def dequantize(self, stored: Any) -> Array:
        """This tensor's stored values as float32."""
        if not self.scale or self.dtype.kind not in "iu":
            return np.asarray(stored).astype(np.float32)
        return np.asarray((np.asarray(stored, np.float64) - self.zero_point) * self.scale).astype(np.float32)


def spec_of(tensor: Tensor, name: str) -> TensorSpec:
    shape = tuple(-1 if tensor.dynamic else extent for extent in tensor.shape)
    per_tensor = tensor.quantization is not None and len(tensor.quantization.scales) == 1
    scale, zero_point = (tensor.scale, tensor.zero_point) if per_tensor else (0.0, 0)
    return TensorSpec(name, shape, tensor.dtype, scale, zero_point)


def in_order(entry: Entry, given: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
    """Inputs that came by position, by keyword or as one dict, in the model's order."""
    if len(given) == 1 and isinstance(given[0], Mapping):
        named = {**given[0], **named}
        given = []
    count = len(entry.inputs)
    if not named and len(given) == count:
        return given
    values = dict(enumerate(given))
    for name, value in named.items():
        position = input_position(entry, name)
        if position in values:
            raise InputError(f"input {name!r} is given twice")
        values[position] = value
    if len(values) != count or len(given) > count:
        names = ", ".join(map(repr, entry.input_names))
        raise InputError(f"the model takes {count} input{'s' * (count != 1)} ({names}), but got {len(values)}")
    return [values[position] for position in range(count)]


def input_array(value: Any, tensor: Tensor, name: str, planned: Shape) -> Array:
    """The caller's own memory wherever it is contiguous and aligned, and otherwise a copy."""
    array = value if type(value) is np.ndarray else _as_array(value, tensor, name, planned)
    if array.dtype != tensor.dtype or not (array.shape == planned or takes_shape(tensor, array.shape)):
        wanted, found = describe(tensor.dtype, tensor.signature or tensor.shape), describe(array.dtype, array.shape)
        raise InputError(f"input {name!r} must be {wanted}, but is {found}{_hint(array, tensor)}")
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def _hint(array: Array, tensor: Tensor) -> str:
    if (1, *array.shape) == tensor.shape:
        return "; add the batch axis with [None]"
    if array.dtype.kind == "f" and tensor.scale and tensor.dtype.kind in "iu":
        return "; quantize it with runner.inputs[i].quantize"
    return ""


def _as_array(value: Any, tensor: Tensor, name: str, planned: Shape) -> Array:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    try:
        memory = memoryview(value)
    except TypeError:
        return _from_python(value, tensor, name)
    if memory.ndim != 1 or memory.format not in ("B", "c"):
        return np.asarray(memory)
    # Plain bytes, such as a camera's frame, have no type or shape of their own.
    needed = int(np.prod(planned, dtype=np.int64)) * tensor.dtype.itemsize
    if memory.nbytes != needed:
        wanted = describe(tensor.dtype, planned)
        raise InputError(f"input {name!r} must be {wanted}, which is {needed:,} bytes, but has {memory.nbytes:,}")
    return np.frombuffer(memory if memory.contiguous else bytes(memory), tensor.dtype).reshape(planned)


def _from_python(value: Any, tensor: Tensor, name: str) -> Array:
    """Numbers and lists take the input's type if it holds them. Array-like objects keep their own."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"input {name!r} cannot be read as an array: {error}") from None
    if isinstance(value, bool | int | float | list | tuple) and array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = array.astype(tensor.dtype)
        if tensor.dtype.kind == "f" or (array.dtype.kind != "f" and np.array_equal(converted, array)):
            return converted
    return array


def output_arrays(out: Any, tensors: Sequence[Tensor], names: Sequence[str]) -> list[Array]:
    """Checks `out`. For an output whose shape depends on data, any shape will do: it gives the capacity."""
    given = [out] if isinstance(out, np.ndarray) else out
    if not isinstance(given, list | tuple) or len(given) != len(tensors):
        raise InputError(f"out must be a list with one array for each of the model's {len(tensors)} outputs")
    arrays = []
    for value, tensor, name in zip(given, tensors, names, strict=True):
        try:
            array = np.asarray(value if isinstance(value, np.ndarray) else memoryview(value))
        except TypeError:
            raise InputError(f"out for {name!r} must be an array, not {type(value).__name__}") from None
        if array.dtype != tensor.dtype or not (tensor.dynamic or array.shape == tensor.shape):
            wanted = tensor.dtype if tensor.dynamic else describe(tensor.dtype, tensor.shape)
            raise InputError(f"out for {name!r} must be {wanted}, but is {describe(array.dtype, array.shape)}")
        if not array.flags.writeable:
            raise InputError(f"out for {name!r} is read-only")
        if tensor.dynamic and not is_plain(array):
            raise InputError(f"out for {name!r} must be contiguous and aligned, since its shape depends on data")
        arrays.append(array)
    return arrays


def is_plain(array: Array) -> bool:
    return array.flags.c_contiguous and array.flags.aligned


def require_apart(outputs: Sequence[Array], names: Sequence[str], arena: Sequence[Array]) -> None:
    for at, (output, name) in enumerate(zip(outputs, names, strict=False)):
        if any(np.may_share_memory(output, part) for part in arena):
            raise InputError(f"out for {name!r} lies in the arena, which the run writes over")
        if any(np.may_share_memory(output, other) and np.shares_memory(output, other) for other in outputs[:at]):
            raise InputError(f"out for {name!r} overlaps that of another output")
