"""Holds the arrays of an entry point between calls, as an interpreter does, and runs a session on them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from edgert.backends.protocol import DirectCall
from edgert.backends.registry import backend_ids, make_backends
from edgert.interpreter._details import tensor_details
from edgert.planning import make_plan
from edgert.runtime.engine import Engine, Variant
from edgert.runtime.memory import allocate, view
from edgert.runtime.models import OpenModel
from edgert.runtime.session import Session
from planner.device import load_device
from planner.errors import Error
from planner.graph import Array, Operator, Shape, Tensor, describe
from planner.lower.entry import find_entry, takes_shape
from planner.lower.state import tensor_key
from planner.options import Options


@contextmanager
def raising(kind: type[Exception]) -> Iterator[None]:
    """Gives edgert's errors the type that the peers raise at the same point."""
    try:
        yield
    except Error as error:
        raise kind(str(error)) from error


class Shared:
    """What the entry points of one interpreter have in common: one session, and so one state."""

    def __init__(self, opened: OpenModel, threads: int, preserve: bool) -> None:
        self.opened, self.threads, self.preserve = opened, threads, preserve
        self.session: Session | None = None  # made at the first allocation, when the shapes are known
        # The all-C way to run the entry point that ran last. Running another may replace the arena under it.
        self.last: Subgraph | None = None
        self.direct: DirectCall | None = None

    def session_for(self, variant: Variant) -> Session:
        if self.session is None:
            options = Options(threads=self.threads, signature=variant.signature, shapes=variant.shapes)
            backends = make_backends(backend_ids(options.backend, here=True), options)
            plan = make_plan(self.opened.model, load_device(None), options, backends)
            self.session = Session(Engine(self.opened, plan, backends, None))
        return self.session


class Subgraph:
    def __init__(self, shared: Shared, signature: str | None) -> None:
        self._shared, self._signature = shared, signature
        self.entry = find_entry(shared.opened.model, signature)
        self.graph = shared.opened.model.graphs[self.entry.graph]
        self.arrays: dict[int, Array] = {}  # the inputs, outputs and preserved tensors, by the file's indices
        self._shapes = [tensor.shape for tensor in self.graph.tensors]
        self._inputs: list[Array] = []
        self._outputs: list[Array] | None = None  # None if a shape depends on data
        self._folded: dict[int, Array] = {}
        self._variant: Variant | None = None  # None until allocation, and again after a resize
        self._operators = {op.id for op in self.graph.operators}

    def tensor(self, index: Any) -> Tensor:
        count = len(self.graph.tensors)
        if not isinstance(index, int | np.integer):
            raise TypeError(f"a tensor's index is an int, not {type(index).__name__}")
        if not 0 <= index < count:
            raise ValueError(f"there is no tensor {index}; the subgraph has {count}")
        return self.graph.tensors[index]

    def details(self, index: int) -> dict[str, Any]:
        return tensor_details(self.tensor(index), int(index), self._shapes[index])

    def resize(self, index: int, shape: Shape, strict: bool) -> None:
        if index not in self.entry.inputs:
            raise RuntimeError(f"tensor {index} is not an input; the inputs are {list(self.entry.inputs)}")
        tensor = self.tensor(index)
        if min(shape, default=0) < 0:
            raise ValueError(f"{list(shape)} is not a shape: extents are whole numbers from 0 up")
        if shape == self._shapes[index]:
            return
        if strict and not (tensor.signature and takes_shape(tensor, shape)):
            allowed = describe(tensor.type, tensor.signature or self._shapes[index])
            raise RuntimeError(f"input {index} is {allowed}; with strict=True it cannot take the shape {list(shape)}")
        self._shapes[index] = shape
        self.arrays.pop(index, None)
        self._variant = self._shared.last = None

    def allocate(self) -> None:
        if self._variant is not None:
            return
        shared, entry = self._shared, self.entry
        variant = Variant(self._signature, tuple(self._shapes[index] for index in entry.inputs), shared.preserve)
        shared.last = None
        with raising(RuntimeError):
            session = shared.session_for(variant)
            session.reset(resources=False)  # as the peers do whenever they allocate
            binding = session.binding(variant)
            shaped = binding.plan.main.graph.tensors[: len(self._shapes)]
            self._inputs = [self.arrays[i] if i in self.arrays else _zeros(shaped[i]) for i in entry.inputs]
            outputs = [None if tensor.dynamic else _zeros(tensor) for tensor in binding.outputs]
        self._shapes = [old if new.dynamic else new.shape for old, new in zip(self._shapes, shaped, strict=True)]
        self._folded = {index: tensor.data for index, tensor in enumerate(shaped) if tensor.data is not None}
        static = {index: array for index, array in zip(entry.outputs, outputs, strict=True) if array is not None}
        self._outputs = None if any(array is None for array in outputs) else outputs  # type: ignore[assignment]
        self.arrays.clear()
        self.arrays.update({index: array for index, array in static.items() if index not in self._folded})
        self.arrays.update(zip(entry.inputs, self._inputs, strict=True))
        self._variant = variant

    def invoke(self) -> None:
        shared = self._shared
        if shared.last is self and shared.direct and shared.direct(self._inputs, self._outputs):  # type: ignore[arg-type]
            return
        if self._variant is None or shared.session is None:
            raise RuntimeError("the tensors are not allocated; call allocate_tensors() before invoke()")
        with raising(RuntimeError):
            observer = self._keep if shared.preserve else None
            shared.last = None
            results = shared.session.execute(self._signature, self._inputs, self._outputs, observer)
            if self._outputs is None:
                self._store(self.entry.outputs, results)
            elif observer is None:
                shared.last, shared.direct = self, shared.session.binding(self._variant).main.direct

    def _keep(self, op: Operator, values: list[Array]) -> None:
        if op.id in self._operators:
            self._store(op.inputs, values)

    def _store(self, indices: tuple[int, ...], values: tuple[Array, ...] | list[Array]) -> None:
        """Into the array that is there if it fits, so that views of it stay good."""
        for index, value in zip(indices, values, strict=True):
            if index in self.arrays and self.arrays[index].shape == value.shape:
                self.arrays[index][...] = value
            else:
                self.arrays[index], self._shapes[index] = value, value.shape

    def array(self, index: int) -> Array:
        """The tensor's own memory, which is read-only for a constant."""
        tensor = self.tensor(index)
        session = self._shared.session
        if index in self.arrays:
            return self.arrays[index]
        if tensor.data is not None and not tensor.variable:
            return tensor.data
        if self._variant is None or session is None:
            raise ValueError(f"tensor {index} is not allocated; call allocate_tensors() first")
        if index in self._folded:
            return self._folded[index]
        if tensor.variable:
            variable = session.engine.first.plan.state.variables[tensor_key(self.entry.graph, int(index))]
            return view(session.arena.state, variable.offset, tensor.shape, tensor.dtype)
        if self._shared.preserve or index in self.entry.outputs:
            raise ValueError(f"tensor {index} has no value; call invoke() first")
        raise ValueError(
            f"tensor {index} is an intermediate one, which is not kept; pass experimental_preserve_all_tensors=True"
        )

    def set(self, index: int, value: Any) -> None:
        tensor, array = self.tensor(index), np.asarray(value)
        target = self.array(index)
        if array.dtype.newbyteorder("=") != target.dtype or array.shape != target.shape:
            wanted, found = describe(target.dtype, target.shape), describe(array.dtype, array.shape)
            raise ValueError(f"cannot set tensor {index} ({tensor.name!r}): it is {wanted}, but the value is {found}")
        if not target.flags.writeable:
            raise ValueError(f"cannot set tensor {index} ({tensor.name!r}): it is a constant")
        target[...] = array


def _zeros(tensor: Tensor) -> Array:
    block = allocate(tensor.nbytes)
    block[:] = 0
    return view(block, 0, tensor.shape, tensor.dtype)
