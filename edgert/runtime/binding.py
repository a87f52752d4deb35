"""The plans that are bound to one arena: one for each signature and input shape that has run lately."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from edgert.backends.native.image import ImageExecutor
from edgert.runtime.memory import allocate

if TYPE_CHECKING:
    from collections.abc import Sequence

    from edgert.backends.protocol import DirectCall
    from edgert.runtime.arena import Arena
    from edgert.runtime.environment import Environment, Event, Observer
    from edgert.runtime.executor import Executor
    from edgert.runtime.model import OpenModel
    from edgert.runtime.packed import PackedPlan
    from edgert.runtime.settings import Settings, Variant
    from planner.graph import Array

# What a workspace's plans may take beside the arena and the packed weights, and the least that one counts as.
KEPT_BYTES = 48 << 20
_LEAST_BYTES = KEPT_BYTES // 96


def _never(inputs: Sequence[Any], outputs: Sequence[Any]) -> bool:
    return False


class Binding:
    """A packed plan in one arena."""

    def __init__(self, packed: PackedPlan, names: Sequence[str]) -> None:
        self.packed, self.names = packed, names  # of the outputs
        self.signature, self.outputs = packed.variant.signature, packed.outline.outputs
        self.executors: Sequence[Executor | ImageExecutor] = ()  # the entry point's, then the initializers'
        self.environment: Environment | None = None  # Images need none
        self.direct: DirectCall = _never
        outline = packed.outline
        elsewhere = outline.arena_bytes - outline.state_bytes - outline.working_bytes * (not packed.variant.layers)
        self.bytes = max(packed.own_bytes + elsewhere, _LEAST_BYTES)

    def run(
        self,
        inputs: Sequence[Array],
        out: Sequence[Array | None],
        observer: Observer | None,
        events: list[Event] | None,
    ) -> list[Array]:
        """`out` may give an array for each output. Returns the outputs as they were written."""
        targets: list[Any] = list(out or [None] * len(self.outputs))
        for at, layout in enumerate(self.outputs):
            if at in self.packed.outline.dynamic_outputs:
                from edgert.runtime.tensors import CallerTensor

                targets[at] = CallerTensor(self.names[at], targets[at])
            elif targets[at] is None:
                targets[at] = np.empty(*layout)
        return self.run_graph(0, inputs, targets, observer, events)

    def run_graph(
        self,
        number: int,
        inputs: Sequence[Array] = (),
        targets: Sequence[Any] = (),
        observer: Observer | None = None,
        events: list[Event] | None = None,
    ) -> list[Array]:
        if self.environment is None:
            return self.executors[number].run(inputs, targets)
        plan = self.packed.plan()
        try:
            self.environment.begin(max(0, plan.limit - plan.arena_bytes), observer, events)
            return self.executors[number].run(inputs, targets)
        finally:
            self.environment.end()


class Bindings:
    """The caller holds the arena's turn."""

    def __init__(self, opened: OpenModel, settings: Settings, first: PackedPlan, arena: Arena) -> None:
        self.opened, self.settings, self.arena = opened, settings, arena
        self.first = first  # the runner's own plan, which is never let go of
        self._kept: dict[Variant, Binding] = {}  # the least recently used first
        self._initialized: set[str] = set()
        self._environment: Environment | None = None

    def reset(self, *, resources: bool) -> None:
        self.arena.clear(resources=resources)
        if resources:
            self._initialized.clear()

    def take_resources(self, old: Bindings) -> None:
        """Goes on from the resource variables of another workspace of the model, whose state is laid out otherwise."""
        for key, (_, _, _, quiet) in self.arena.variables.items():
            if quiet is None:
                self.arena.variable(key)[...] = old.arena.variable(key)
        self._initialized = set(old._initialized)

    def ready(self) -> Binding | None:
        """The binding that was used last, if it is one native call."""
        last = next(reversed(self._kept.values()))
        variant = last.packed.variant
        return None if last.direct is _never or variant.layers or variant.profiled else last

    def find(self, variant: Variant) -> Binding:
        """Plans, packs and binds the variant where that has not been done, and sets up the state that it needs."""
        binding = self._kept.pop(variant, None) or self._new(variant)
        self._kept[variant] = binding
        if not binding.executors:
            self._bind(binding)
        # Signatures share variables, so each subgraph that sets them up runs once for all.
        for number, name in enumerate(binding.packed.outline.initializers, 1):
            if name not in self._initialized:
                binding.run_graph(number)
                self._initialized.add(name)
        return binding

    def _new(self, variant: Variant) -> Binding:
        packed, room = self.opened.packed(self.settings, variant), len(self.arena.whole)
        is_first = variant._replace(profiled=False) == self.first.variant
        if self.arena.lent and not variant.layers and not is_first and packed.outline.arena_bytes > room:
            packed = self.opened.packed(self.settings, variant._replace(room=room))
        binding = Binding(packed, self.opened.entry(variant.signature).output_names)
        total = binding.bytes + sum(each.bytes for each in self._kept.values())
        # The last one stays too, so that two large plans can take turns.
        while total > KEPT_BYTES and len(self._kept) > 1:
            total -= self._kept.pop(next(iter(self._kept))).bytes
        return binding

    def _bind(self, binding: Binding) -> None:
        packed, arena = binding.packed, self.arena
        outline, size = packed.outline, packed.outline.working_bytes
        if not packed.variant.layers and size > len(arena.working):
            for other in self._kept.values():
                other.executors, other.direct = (), _never
        working = allocate(size) if packed.variant.layers else arena.room(size)
        executors: list[Executor | ImageExecutor] = []
        for number, image in enumerate(packed.images):
            ends = ((), ()) if number else (outline.inputs, outline.outputs)
            executors.append(ImageExecutor(image, working, arena.state, *ends))
        if packed.programs:
            from edgert.runtime.environment import Environment
            from edgert.runtime.executor import Executor

            binding.environment = self._environment = self._environment or Environment(self.settings.max_iterations)
            backends = {backend.capabilities.id: backend for backend in self.settings.backends or ()}
            executors += (
                Executor(each, working, arena.state, backends, binding.environment) for each in packed.programs
            )
        binding.executors, binding.direct = executors, executors[0].direct or _never
