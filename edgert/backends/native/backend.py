"""The native backend's side of the protocol: capabilities, packing and binding."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from edgert.backends.native.isa import current_isa
from edgert.backends.native.lowering import Call, Lowering, Target, find_lowering, lowerings, plain
from edgert.backends.protocol import Address, Backend, Context, DirectCall, Placed, Segment, Task, Timing
from planner.capabilities import Capabilities, Needs
from planner.errors import InputError, bad_index
from planner.graph import Array, Node, Operator, Tensor
from planner.ops.convolution import is_hybrid

if TYPE_CHECKING:
    from edgert.backends.native import _core
    from edgert.runtime.tensors import Frame

# The least work, in multiply-accumulates, that repays handing a part to another core and fetching its results.
PART_WORK = 100_000
# A run of fewer parts than this is over before a second core has repaid waking it and filling its cache.
_FEWEST_PARTS = 20
_BLOCK_ALIGNMENT = 16


def _refusal(node: Node) -> str | None:
    tensors = [tensor for tensor in (*node.inputs, *node.outputs) if tensor is not None]
    if any(tensor.dynamic for tensor in tensors):
        return "its shapes are known only at run time"
    found = find_lowering(node)
    if isinstance(found, str):
        return found
    if any(not tensor.size and tensor.data is None for tensor in tensors):
        return "it has an empty tensor"
    return None


def _lowering(node: Node) -> Lowering:
    found = find_lowering(node)
    assert not isinstance(found, str), f"{node.op} was refused: {found}"
    return found


def _streams(node: Node) -> bool:
    return _lowering(node).streams(node)


def _needs(node: Node, rows: int) -> Needs:
    """Whole blocks, so that every thread's scratch is aligned."""
    return Needs(*(size + -size % _BLOCK_ALIGNMENT for size in _lowering(node).needs(node, rows)))


def _operand(tensor: Tensor, address: Address | None, target: Target, written: bool) -> _core._Operand:
    if address is None:
        return (plain(target.weights.get(tensor)), 0, max(tensor.rows, 1), tensor.row_bytes, 1, False)
    assert address.base is not None
    ring = max(min(address.ring, tensor.rows), 1)
    return (address.base, address.offset, ring, tensor.row_bytes, tensor.dtype.itemsize, written)


def _operator(placed: Placed, call: Call, target: Target) -> _core._Operator:
    node = placed.node
    operands = (
        *(_operand(node.input(i), placed.inputs[i], target, False) for i in call.inputs),
        *(_operand(node.outputs[i], placed.outputs[i], target, True) for i in call.outputs),
    )
    params = np.array(call.params, np.int32)
    row_work = call.work // max(placed.rows, 1)
    return (call.kernel, params, operands, call.constants, placed.rows, row_work, placed.scratch, placed.carry)


class NativeTask:
    def __init__(self, core: _core.Task, step_operators: Array, operators: Sequence[Operator]) -> None:
        self.core = core
        self._step_operators, self._operators = step_operators, operators

    def run(self, first: int, stop: int, *clock: Array) -> None:
        try:
            self.core.run(first, stop, *clock)
        except IndexError as fault:
            step, index, extent = fault.args
            raise bad_index(self._operators[self._step_operators[step]], index, extent) from None

    def time(self, first: int, stop: int) -> Sequence[Timing]:
        clock = np.empty(stop - first + 1, np.int64)
        self.run(first, stop, clock)
        return list(map(Timing, self._step_operators[first:stop].tolist(), clock[:-1].tolist(), clock[1:].tolist()))


class NativeWorkload:
    def __init__(self, segment: Segment, context: Context) -> None:
        self._isa, self._threads = current_isa(), context.threads
        layers = (placed.node for placed in segment.operators if placed.node.kind in ("CONV_2D", "FULLY_CONNECTED"))
        quantized_next = frozenset(node.op.inputs[0] for node in layers if is_hybrid(node))
        target = Target(self._isa, context.rounding, context.weights, quantized_next)
        operators: list[_core._Operator] = []
        counts, labels = [], []
        self._work = 0
        for placed in segment.operators:
            node = placed.node
            calls = _lowering(node).lower(node, target) if any(tensor.size for tensor in node.outputs) else ()
            operators.extend(_operator(placed, call, target) for call in calls)
            counts.append(len(calls))
            self._work += sum(call.work for call in calls)
            labels.append("+".join(dict.fromkeys(call.label or call.kernel for call in calls)))
        self._operators = tuple(operators)
        self._sources = [placed.node.op for placed in segment.operators]
        self.kernels: Sequence[str] = [f"{label}/{self._isa}" for label in labels]

        steps = np.fromiter((field for step in segment.steps for field in step), np.int32).reshape(-1, 3)
        self._step_operators = steps[:, 0].copy()
        ranges = np.array(list(zip(accumulate(counts, initial=0), counts, strict=False)), np.int32).reshape(-1, 2)
        self._steps = np.hstack([ranges[self._step_operators], steps[:, 1:]])

    def bind(self, frame: Frame) -> NativeTask:
        from edgert.backends.native import _core

        threads = self._threads if self._work >= _FEWEST_PARTS * PART_WORK else 1
        core = _core.Task(self._isa, self._operators, self._steps, frame.bases, threads, PART_WORK)
        return NativeTask(core, self._step_operators, self._sources)


class NativeBackend(Backend):
    capabilities = Capabilities(
        "native",
        _refusal,
        _streams,
        _needs,
        folds=frozenset({"explicit_padding", "input_layout"}),
        threaded=True,
    )

    def __init__(self, options: Mapping[str, object], rounding: str) -> None:
        if options:
            raise InputError(f"the native backend takes no options, but was given {', '.join(map(repr, options))}")

    def types(self) -> Mapping[str, Sequence[str]]:
        table: dict[str, tuple[str, ...]] = {}
        for lowering in lowerings():
            for kind in lowering.kinds:
                table[kind] = tuple(dict.fromkeys((*table.get(kind, ()), *lowering.types)))
        return table

    def pack(self, segment: Segment, context: Context) -> NativeWorkload:
        return NativeWorkload(segment, context)

    def direct(self, task: Task, frame: Frame) -> DirectCall | None:
        assert isinstance(task, NativeTask)
        arrays = tuple((t.dtype.kind, t.dtype.itemsize, t.shape) for t in (*frame.inputs, *frame.outputs))
        task.core.expect(arrays, len(frame.inputs))
        return task.core.direct
