"""What the workspaces of one runner share: its backends, and a bounded cache of packed plans."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import NamedTuple
from weakref import finalize

from edgert.backends.protocol import Backend, Context
from edgert.planning import make_plan
from edgert.runtime.models import OpenModel
from edgert.runtime.program import pack_graph, walk
from planner.errors import InputError
from planner.graph import Shape
from planner.plan import ModelPlan

CACHED_PLANS = 8


class Variant(NamedTuple):
    """What can differ from run to run and needs a plan of its own."""

    signature: str | None
    shapes: tuple[Shape, ...] | None
    layers: bool = False


class PackedPlan:
    """Holds its weights for as long as anything holds it."""

    def __init__(self, plan: ModelPlan, opened: OpenModel, backends: dict[str, Backend]) -> None:
        self.plan = plan
        graphs = (inner.graph for outer in plan.graphs for inner in walk(outer))
        operands = (tensor for graph in graphs for op in graph.operators for tensor in graph.node(op).inputs)
        lease = opened.weights.lease(t for t in operands if t and t.data is not None)
        finalize(self, lease.close).atexit = False
        context = Context(lease, plan.options.rounding, plan.options.threads)
        self.programs = [pack_graph(graph, backends, context) for graph in plan.graphs]
        lease.settle()
        for backend in backends.values():
            backend.finish()


class Engine:
    def __init__(
        self, opened: OpenModel, plan: ModelPlan, backends: Sequence[Backend], max_iterations: int | None
    ) -> None:
        if max_iterations is not None and (type(max_iterations) is not int or max_iterations < 0):
            raise InputError(f"max_iterations must be a whole number from 0 up, not {max_iterations!r}")
        self.opened, self.max_iterations = opened, max_iterations
        self.backends = {backend.capabilities.id: backend for backend in backends}
        self.first = PackedPlan(plan, opened, self.backends)
        graph = plan.main.graph
        self.variant = Variant(plan.options.signature, tuple(graph.tensors[index].shape for index in graph.inputs))
        self._others: dict[Variant, PackedPlan] = {}  # the least recently used first
        self._lock = threading.Lock()

    def packed(self, variant: Variant, room: int | None) -> PackedPlan:
        """`room` is the size of an arena that cannot grow."""
        if variant == self.variant:
            return self.first
        with self._lock:
            found = self._others.pop(variant, None)
            if found is None or (room is not None and not variant.layers and found.plan.arena_bytes > room):
                found = PackedPlan(self._plan(variant, room), self.opened, self.backends)
            self._others[variant] = found
            if len(self._others) > CACHED_PLANS:
                del self._others[next(iter(self._others))]
            return found

    def _plan(self, variant: Variant, room: int | None) -> ModelPlan:
        first, backends = self.first.plan, list(self.backends.values())
        options = first.options._replace(**variant._asdict())
        if variant.layers:
            return make_plan(first.model, first.device, options._replace(goal="speed", budget=None), backends)
        plan = make_plan(first.model, first.device, options, backends)
        if room is not None and plan.arena_bytes > room:
            plan = make_plan(first.model, first.device, options._replace(budget=room), backends)
        return plan
