"""The classes and functions that programs written for tflite-runtime call."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from edgert.interpreter._details import signature_list
from edgert.interpreter._subgraph import Shared, Subgraph, raising
from edgert.runtime.models import open_model
from planner import limits
from planner.graph import Array
from planner.text import quoted

Details = dict[str, Any]

_NO_DELEGATES = (
    "edgert loads no delegates. Leave it out to run on the CPU, with a model that was not compiled for an "
    'accelerator, or use edgert.Runner(model, backend="opencl") for a GPU'
)


class OpResolverType(enum.Enum):
    """Every one gives the reference kernels' results."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class _NoDelegate(ValueError, OSError):
    """The peers raise either, and programs catch one or the other to fall back to the CPU."""


def load_delegate(library: str, options: Mapping[str, Any] | None = None) -> NoReturn:
    raise _NoDelegate(f"cannot load the delegate {quoted(library)}: {_NO_DELEGATES}")


class Interpreter:
    """As the peers' class of this name. Like theirs, one is for one thread at a time."""

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Any] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
    ) -> None:
        # By name, so that a member of a peer's own enum will do.
        if getattr(experimental_op_resolver_type, "name", None) not in OpResolverType.__members__:
            raise ValueError(f"{quoted(experimental_op_resolver_type)} is not an OpResolverType")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise ValueError(f"num_threads must be a whole number from 1 up, not {quoted(num_threads)}")
        source = model_path or model_content
        if not source or (model_path and model_content):
            raise ValueError("give either model_path or model_content")
        if experimental_delegates:
            raise ValueError(f"experimental_delegates cannot be used: {_NO_DELEGATES}")
        with raising(ValueError):
            opened = open_model(os.fsdecode(model_path) if model_path else source)
        self._model = opened.model
        threads = min(int(num_threads or 1), limits.THREADS)
        self._shared = Shared(opened, threads, bool(experimental_preserve_all_tensors))
        self._main = Subgraph(self._shared, None)
        self._arrays = self._main.arrays
        self._signatures: dict[str, Subgraph] = {}

    def allocate_tensors(self) -> None:
        self._main.allocate()

    def invoke(self) -> None:
        self._main.invoke()

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copies the value in."""
        array = self._arrays.get(tensor_index)
        if (
            array is not None
            and type(value) is np.ndarray
            and value.dtype is array.dtype
            and value.shape == array.shape
        ):
            array[...] = value
        else:
            self._main.set(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Any:
        """A copy, which is a numpy scalar for a tensor of rank 0."""
        array = self._arrays.get(tensor_index)
        if array is None or subgraph_index:
            array = self._subgraph(subgraph_index).array(tensor_index)
        return _copy(array)

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that returns a view of the tensor."""
        return lambda: self._main.array(tensor_index).view()

    def resize_tensor_input(self, input_index: int, tensor_size: Any, strict: bool = False) -> None:
        extents = np.array(tensor_size, np.int32)
        if extents.ndim != 1:
            raise ValueError(f"a shape is a list of extents, not an array of rank {extents.ndim}")
        self._main.resize(input_index, tuple(extents.tolist()), strict)

    def reset_all_variables(self) -> None:
        """Resets variable tensors. Resource variables keep their values, as in the peers."""
        if self._shared.session is not None:
            self._shared.last = None
            self._shared.session.reset(resources=False)

    def get_input_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.entry.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.entry.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        subgraph = self._subgraph(subgraph_index)
        return [subgraph.details(index) for index in range(len(subgraph.graph.tensors))]

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        full = self._get_full_signature_list()
        return {name: {side: list(tensors) for side, tensors in sides.items()} for name, sides in full.items()}

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        return signature_list(self._model)

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        names = list(self._get_full_signature_list())
        if signature_key is None and len(names) != 1:
            raise ValueError(f"the model has {len(names)} signatures, {names}, so signature_key is needed")
        return SignatureRunner(self, names[0] if signature_key is None else signature_key)

    def _signature(self, name: str) -> Subgraph:
        """A signature of the first subgraph shares its tensors with the interpreter's own methods."""
        if name not in self._signatures:
            with raising(ValueError):
                own = Subgraph(self._shared, name)
            entry, main = own.entry, self._main.entry
            same = entry.graph == 0 and set(entry.outputs) <= set(main.outputs)
            self._signatures[name] = self._main if same else own
        return self._signatures[name]

    def _subgraph(self, index: int) -> Subgraph:
        if index == 0:
            return self._main
        name = next((each.name for each in self._model.signatures if each.graph == index), None)
        if name is None:
            raise ValueError(f"subgraph {index} is neither the first nor a signature's")
        return self._signature(name)


class SignatureRunner:
    """Runs one signature on inputs given by name. All the runners of an interpreter share its variables."""

    def __init__(self, interpreter: Interpreter, signature_key: str) -> None:
        self._subgraph = interpreter._signature(signature_key)
        sides = interpreter._get_full_signature_list()[signature_key]
        self._inputs, self._outputs = sides["inputs"], sides["outputs"]

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        subgraph = self._subgraph
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"the signature takes {list(self._inputs)}, but got {list(inputs)}")
        for name, value in inputs.items():
            subgraph.resize(self._inputs[name], np.shape(value), strict=False)
        subgraph.allocate()
        for name, value in inputs.items():
            subgraph.set(self._inputs[name], value)
        subgraph.invoke()
        return {name: _copy(subgraph.array(index)) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}


def _copy(array: Array) -> Any:
    return array.copy() if array.ndim else array[()]
