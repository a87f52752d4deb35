"""A workspace's insides: its arena, the plans that are bound to it, and one run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from edgert.runtime.arena import Arena
from edgert.runtime.arrays import in_order, input_array, is_plain, output_arrays, require_apart
from edgert.runtime.engine import CACHED_PLANS, Engine, PackedPlan, Variant
from edgert.runtime.executor import Environment, Event, Executor, Observer
from edgert.runtime.memory import allocate
from edgert.runtime.tensors import CallerTensor, Resizable
from planner.errors import InputError
from planner.graph import Array
from planner.lower.entry import find_entry


class Binding:
    """A packed plan in one arena."""

    def __init__(
        self, packed: PackedPlan, working: Array, state: Array, engine: Engine, environment: Environment
    ) -> None:
        self.packed, self.plan = packed, packed.plan
        self.main, *self.initializers = (
            Executor(program, working, state, engine.backends, environment) for program in packed.programs
        )
        self.outputs = self.main.frame.outputs
        self.layouts = [(tensor.shape, tensor.dtype) for tensor in self.outputs]


class Session:
    """The interpreter and the commands use this; programs use `Workspace`."""

    def __init__(self, engine: Engine, buffer: Any = None) -> None:
        plan = engine.first.plan
        self.engine = engine
        self.arena = Arena(plan.state, plan.working_bytes, buffer)
        self.environment = Environment(engine.max_iterations)
        self._bindings: dict[Variant, Binding] = {}  # the least recently used first
        self._initialized: set[str] = set()
        self.reset()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Other threads wait here. The same thread, as from a debug callback, is refused."""
        with self.arena.turn.lock:
            if self.arena.turn.running:
                raise InputError("a model is already running in this arena; use another from runner.workspace()")
            try:
                self.arena.turn.running = True
                self.arena.enter()
                yield
            finally:
                self.arena.turn.running = False
                self.environment.observer = self.environment.events = None
                self.environment.iterations.clear()
                self.environment.pool.release_all()

    def reset(self, *, resources: bool = True) -> None:
        with self.turn():
            self.arena.clear(resources=resources)
            if resources:
                self._initialized.clear()
            self._binding(self.engine.variant)

    def binding(self, variant: Variant) -> Binding:
        """Plans and binds a variant if that has not been done."""
        with self.turn():
            return self._binding(variant)

    def _binding(self, variant: Variant) -> Binding:
        arena = self.arena
        binding = self._bindings.pop(variant, None)
        if binding is None:
            packed = self.engine.packed(variant, len(arena.whole) if arena.lent else None)
            size = packed.plan.working_bytes
            if not variant.layers and size > len(arena.working):
                self._bindings.clear()
            working = allocate(size) if variant.layers else arena.room(size)
            binding = Binding(packed, working, arena.state, self.engine, self.environment)
        self._bindings[variant] = binding
        if len(self._bindings) > CACHED_PLANS:
            del self._bindings[next(iter(self._bindings))]
        self.environment.pool.limit = max(0, binding.plan.limit - binding.plan.arena_bytes)
        # Signatures share variables, so each subgraph that sets them up runs once for all.
        for program, executor in zip(binding.packed.programs[1:], binding.initializers, strict=True):
            name = repr(sorted({op.id.partition(":")[0] for op in program.plan.graph.operators}))
            if name not in self._initialized:
                executor.run((), ())
                self._initialized.add(name)
        return binding

    def arrays(self, signature: str | None, given: Sequence[Any], named: dict[str, Any]) -> list[Array]:
        """The inputs in order, checked against what the file allows."""
        engine = self.engine
        plan = engine.first.plan
        usual = signature == engine.variant.signature
        entry = plan.entry if usual else find_entry(plan.model, signature)
        tensors = [plan.model.graphs[entry.graph].tensors[index] for index in entry.inputs]
        shapes = engine.variant.shapes if usual else [tensor.shape for tensor in tensors]
        columns = (in_order(entry, given, named), tensors, entry.input_names, shapes or ())
        return [input_array(*row) for row in zip(*columns, strict=True)]

    def execute(
        self,
        signature: str | None,
        inputs: Sequence[Array],
        out: Any = None,
        observer: Observer | None = None,
        events: list[Event] | None = None,
    ) -> tuple[Array, ...]:
        """Runs on contiguous, aligned inputs of the right types, with a plan for whatever shapes they have."""
        with self.turn():
            binding = self._binding(Variant(signature, tuple([array.shape for array in inputs]), observer is not None))
            tensors, names = binding.outputs, binding.plan.entry.output_names
            given = [] if out is None else output_arrays(out, tensors, names)
            require_apart(given, names, [self.arena.whole])
            # An input that the run would write over, such as a state that is fed back, is read from a copy.
            written = [self.arena.whole, *given] if self.arena.lent else given
            inputs = [a.copy() if any(np.may_share_memory(a, other) for other in written) else a for a in inputs]
            targets: list[Array | Resizable] = []
            for at, tensor in enumerate(tensors):
                own = given[at] if given and is_plain(given[at]) else None
                if tensor.dynamic:
                    targets.append(CallerTensor(names[at], own))
                else:
                    targets.append(np.empty(tensor.shape, tensor.dtype) if own is None else own)
            self.environment.observer, self.environment.events = observer, events
            results = binding.main.run(inputs, targets)
        for at, array in enumerate(given):
            if not is_plain(array):
                array[...] = results[at]
                results[at] = array
        return tuple(results)
