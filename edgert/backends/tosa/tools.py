"""All use of the tosa-tools package: its serializer and its reference model."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from edgert.backends.tosa.graph import TosaGraph
from edgert.runtime.forks import new_lock
from planner.errors import DeviceError
from planner.graph import Array

# The attributes whose names do not follow from their operators'.
_ATTRIBUTES = {
    "CONV2D": "Conv2d",
    "DEPTHWISE_CONV2D": "DepthwiseConv2d",
    "AVG_POOL2D": "AvgPool2d",
    "MAX_POOL2D": "MaxPool2d",
}

# The reference model keeps its configuration in globals.
_running = new_lock()


def _part(name: str) -> Any:
    try:
        return import_module(f"tosa_tools.{name}")
    except ImportError as error:
        raise DeviceError(
            f"TOSA needs tosa-tools 2026.11 or later ({error}); install it with: pip install 'edgert[tosa]'"
        ) from None


def serialize(graph: TosaGraph) -> bytes:
    """The flatbuffer of a graph, marked as TOSA 1.0.0; the package's own default is a draft."""
    tosa = _part("tosa_serializer")
    enums = {**tosa.DType.__members__, **tosa.RoundingMode.__members__, **tosa.NanPropagationMode.__members__}
    serializer = tosa.TosaSerializer("", targetMajor=1, targetMinor=0, targetPatch=0, targetDraft=False)
    block = serializer.currRegion.currBasicBlock
    for value in (*graph.inputs, *(operation.output for operation in graph.operations)):
        block.addTensor(value.name, value.shape, enums[value.type.upper()])
    for value, data in graph.constants:
        serializer.addConst(value.shape, enums[value.type.upper()], np.ascontiguousarray(data), value.name)
    for kind, inputs, output, arguments in graph.operations:
        attributes = tosa.TosaSerializerAttribute()
        fill = getattr(attributes, _ATTRIBUTES.get(kind, kind.title().replace("_", "")) + "Attribute")
        fill(*(enums[argument] if isinstance(argument, str) else argument for argument in arguments))
        serializer.addOperator(getattr(tosa.Op, kind), [value.name for value in inputs], [output.name], attributes)
    for value in graph.inputs:
        block.addInput(value.name)
    for value in graph.outputs:
        block.addOutput(value.name)
    return serializer.serialize()


@cache
def _c_streams() -> tuple[ctypes.c_void_p, int] | None:
    """C's `stdout` variable and a stream that discards, with glibc, which lets that variable be assigned."""
    libc = ctypes.CDLL(None) if os.name == "posix" else None
    if libc is None or not hasattr(libc, "gnu_get_libc_version"):
        return None
    libc.fopen.restype = ctypes.c_void_p
    sink = libc.fopen(os.devnull.encode(), b"we")
    return (ctypes.c_void_p.in_dll(libc, "stdout"), sink) if sink else None


@contextmanager
def _without_notices() -> Iterator[None]:
    """On every run the reference model prints that 1.0 is older than its own draft, which would break JSON output.

    Its errors go to stderr. Python does not write through C's streams, so other threads lose nothing that they print.
    """
    streams = _c_streams()
    if streams is None:
        yield
        return
    stdout, sink = streams
    usual = stdout.value
    try:
        stdout.value = sink
        yield
    finally:
        stdout.value = usual


def run(binary: bytes, inputs: Sequence[Array]) -> list[Array]:
    """Runs what `serialize` gave on int8 arrays of its inputs' shapes, and returns each output's bytes."""
    model = _part("tosa_reference_model")
    with _running, _without_notices():
        outputs, status = model.run(binary, inputs, tosa_level="EIGHTK")
    if status != model.GraphStatus.TOSA_VALID:
        raise DeviceError(f"TOSA's reference model ended with {status.name}; use another backend for this model")
    return [np.frombuffer(output, np.uint8) for output in outputs]
