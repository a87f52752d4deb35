"""Binds a program to one workspace's memory and runs it, control flow included."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from time import perf_counter_ns
from typing import NamedTuple

import numpy as np

from edgert.backends.protocol import STATE, WORKING, Backend, DirectCall, Placed, Task, Timing
from edgert.runtime.memory import view
from edgert.runtime.program import Packed, Program
from edgert.runtime.tensors import DynamicTensor, Frame, Pool, Resizable, Through
from planner.capabilities import HOST, OBSERVE
from planner.errors import InputError, ModelError
from planner.graph import Array, Node, Operator, align, describe
from planner.plan.steps import FIRST_IO

Observer = Callable[[Operator, list[Array]], None]  # gets an OBSERVE operator and its inputs' values


class Event(NamedTuple):
    """One step of a profiled run, in nanoseconds."""

    node: Node
    backend: str
    kernel: str
    start: int
    stop: int


class Environment:
    """What all the graphs of one workspace share."""

    def __init__(self, max_iterations: int | None) -> None:
        self.pool = Pool()
        self.max_iterations = max_iterations
        self.iterations: dict[str, int] = {}  # of each loop in this run
        self.observer: Observer | None = None
        self.events: list[Event] | None = None


class Executor:
    """A graph that is ready to run. It points at no arrays between runs."""

    def __init__(
        self, program: Program, working: Array, state: Array, backends: Mapping[str, Backend], environment: Environment
    ) -> None:
        graph = program.plan.graph
        inputs, outputs = (tuple(graph.tensors[i] for i in indices) for indices in (graph.inputs, graph.outputs))
        owners = {backend.capabilities.memory: backend for backend in backends.values()}
        memories = {
            name: owners[name].allocate(size) for name, size in program.plan.layout.sizes.items() if name != HOST
        }
        self.frame = Frame(working, state, inputs, outputs, memories)
        self._program, self._environment = program, environment
        dynamic = [self.frame.add_dynamic(environment.pool) for _ in range(program.dynamic_count)]
        self.tasks = [self._bind(packed, backends) for packed in program.packed]
        self._calls = [
            (self.tasks[packed].run, first, stop, [dynamic[number] for number in releases])
            for packed, first, stop, releases in program.stretches
        ]
        self._first_output = FIRST_IO + len(inputs)
        self.direct: DirectCall | None = None
        if len(program.stretches) == 1 and program.packed[0].workload and not any(t.dynamic for t in outputs):
            self.direct = backends[program.packed[0].backend].direct(self.tasks[0], self.frame)

    def _bind(self, packed: Packed, backends: Mapping[str, Backend]) -> Task:
        if packed.workload:
            return packed.workload.bind(self.frame)
        (placed,) = packed.segment.operators
        working, state = self.frame.bases[WORKING], self.frame.bases[STATE]
        scratch = working[placed.scratch.offset :][: placed.scratch.size]
        children = [Executor(child, scratch, state, backends, self._environment) for child in packed.children]
        kind = {"WHILE": _While, "IF": _If, OBSERVE: _Observe}[placed.node.kind]
        return kind(placed, self.frame, children, self._environment)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array | Resizable]) -> list[Array]:
        """Returns the outputs as they were written."""
        frame, first_output = self.frame, self._first_output
        try:
            frame.bases[FIRST_IO:first_output] = inputs
            for base, target in enumerate(outputs, first_output):
                frame.point(base, target)
            if self._environment.events is None:
                for run, first, stop, releases in self._calls:
                    run(first, stop)
                    for tensor in releases:
                        tensor.release()
            else:
                self._profile(self._environment.events)
            return frame.bases[first_output : first_output + len(outputs)]
        finally:
            frame.forget_io()

    def _profile(self, events: list[Event]) -> None:
        for stretch, (_, first, stop, releases) in zip(self._program.stretches, self._calls, strict=True):
            backend, segment, workload, _ = self._program.packed[stretch.packed]
            for op, start, end in self.tasks[stretch.packed].time(first, stop):
                events.append(
                    Event(segment.operators[op].node, backend, workload.kernels[op] if workload else "", start, end)
                )
            for tensor in releases:
                tensor.release()


class _Call:
    """An operator that the runtime does itself, by pointing other graphs' IO tensors at its operands."""

    def __init__(self, placed: Placed, frame: Frame, children: Sequence[Executor], environment: Environment) -> None:
        self._placed, self._frame, self._children, self._environment = placed, frame, children, environment

    def run(self, first: int, stop: int) -> None:
        raise NotImplementedError

    def time(self, first: int, stop: int) -> list[Timing]:
        """The subgraphs' operators report their own time, so this is an instant."""
        self.run(first, stop)
        now = perf_counter_ns()
        return [Timing(0, now, now)]

    def _inputs(self) -> list[Array]:
        operands = zip(self._placed.node.inputs, self._placed.inputs, strict=True)
        return [self._frame.array(tensor, address) for tensor, address in operands if tensor]

    def _targets(self) -> list[Array | Resizable]:
        return [
            Through(self._frame, address.base)
            if tensor.dynamic and address.base
            else self._frame.array(tensor, address)
            for tensor, address in zip(self._placed.node.outputs, self._placed.outputs, strict=True)
        ]

    def _holds(self, condition: Array) -> bool:
        if condition.size != 1:
            raise ModelError(f"{self._placed.node.op} tests {describe(condition.dtype, condition.shape)}, not one bool")
        return bool(condition.item())


class _Observe(_Call):
    def run(self, first: int, stop: int) -> None:
        if self._environment.observer:
            self._environment.observer(self._placed.node.op, [array.copy() for array in self._inputs()])


class _If(_Call):
    def run(self, first: int, stop: int) -> None:
        condition, *values = self._inputs()
        self._children[0 if self._holds(condition) else 1].run(values, self._targets())


class _While(_Call):
    """The body writes to the loop's outputs and to their spares in turn, so no value is copied between passes."""

    def run(self, first: int, stop: int) -> None:
        test, body = self._children
        node, environment = self._placed.node, self._environment
        verdict = DynamicTensor(environment.pool)
        outputs = self._targets()
        sides = [outputs, self._spares()]
        values = self._inputs()
        (tested,) = test.frame.outputs
        flag: list[Array | Resizable] = [verdict if tested.dynamic else np.empty(tested.shape, tested.dtype)]
        passes = 0
        while self._holds(test.run(values, flag)[0]):
            self._count()
            values[: len(outputs)] = body.run(values, sides[passes % 2])
            passes += 1
        if passes % 2 == 0:
            for tensor, target, value in zip(node.outputs, outputs, values, strict=False):
                array = target if isinstance(target, np.ndarray) else target.resize(value.shape, tensor.dtype)
                array[...] = value
        for spare in (verdict, *sides[1]):
            if isinstance(spare, DynamicTensor):
                spare.release()

    def _spares(self) -> list[Array | Resizable]:
        spares: list[Array | Resizable] = []
        offset = self._placed.carry.offset
        for tensor in self._placed.node.outputs:
            if tensor.dynamic:
                spares.append(DynamicTensor(self._environment.pool))
            else:
                spares.append(view(self._frame.bases[WORKING], offset, tensor.shape, tensor.dtype))
                offset += align(tensor.nbytes, 16)
        return spares

    def _count(self) -> None:
        """Over the whole run, so that nesting cannot multiply the limit."""
        environment, op = self._environment, self._placed.node.op
        if environment.max_iterations is not None:
            passes = environment.iterations[op.id] = environment.iterations.get(op.id, 0) + 1
            if passes > environment.max_iterations:
                raise InputError(f"{op} went past max_iterations={environment.max_iterations} on these inputs")
