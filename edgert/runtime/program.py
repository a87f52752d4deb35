"""Packs a planned graph into workloads, once for all the workspaces that will run it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from edgert.backends.protocol import Backend, Context, Placed, Segment, Workload
from planner.capabilities import RUNTIME
from planner.plan import GraphPlan
from planner.plan.steps import FIRST_IO, Block, Step


class Packed(NamedTuple):
    """A segment and what runs it: a backend's workload or, for one operator of the runtime's own, its subgraphs."""

    backend: str
    segment: Segment
    workload: Workload | None
    children: tuple[Program, ...]


class Stretch(NamedTuple):
    """Steps [first, stop) of one packed segment."""

    packed: int
    first: int
    stop: int
    releases: tuple[int, ...]  # the dynamic tensors that nothing reads afterwards, counted from 0


class Program(NamedTuple):
    plan: GraphPlan
    packed: tuple[Packed, ...]
    stretches: tuple[Stretch, ...]
    dynamic_count: int


def pack_graph(plan: GraphPlan, backends: Mapping[str, Backend], context: Context) -> Program:
    graph, layout = plan.graph, plan.layout
    first_dynamic = FIRST_IO + len(graph.inputs) + len(graph.outputs)
    addresses = layout.addresses
    dynamic = {
        index: base - first_dynamic for index, (base, _, _) in addresses.items() if base and base >= first_dynamic
    }
    rows = {step.op: step.stop for chain in layout.chains for step in chain}

    def placed(position: int) -> Placed:
        op = graph.operators[position]
        inputs = tuple(map(addresses.get, op.inputs))
        blocks = (layout.scratch.get(position, Block()), layout.carry.get(position, Block()))
        return Placed(graph.node(op), inputs, tuple(map(addresses.__getitem__, op.outputs)), rows[position], *blocks)

    groups, stretches = _split(plan, dynamic)
    # A view's source must be written out, whoever reads the view.
    shown = {*graph.outputs, *(index for position in layout.views for index in graph.operators[position].inputs)}
    readers: dict[int, set[int]] = {}
    for number, (_, steps) in enumerate(groups):
        for index in {index for step in steps for index in graph.operators[step.op].inputs}:
            readers.setdefault(index, set()).add(number)

    packed = []
    for number, (backend, steps) in enumerate(groups):
        positions = {position: at for at, position in enumerate(dict.fromkeys(step.op for step in steps))}
        written = (index for position in positions for index in graph.operators[position].outputs)
        exports = (i for i in written if i in shown or graph.tensors[i].variable or readers.get(i, set()) - {number})
        local = [Step(positions[op], start, stop) for op, start, stop in steps]
        segment = Segment(tuple(map(placed, positions)), local, frozenset(exports))
        workload = None if backend == RUNTIME else backends[backend].pack(segment, context)
        children = tuple(pack_graph(child, backends, context) for child in plan.children.get(steps[0].op, ()))
        packed.append(Packed(backend, segment, workload, children))
    return Program(plan, tuple(packed), tuple(stretches), len(dynamic))


def _split(plan: GraphPlan, dynamic: Mapping[int, int]) -> tuple[list[tuple[str, list[Step]]], list[Stretch]]:
    """Groups the steps by backend. A group goes on while nothing else runs, and to the end of a chain."""
    operators = plan.graph.operators
    last_use = {
        dynamic[index]: step.op
        for chain in plan.layout.chains
        for step in chain[:1]
        for index in (*operators[step.op].inputs, *operators[step.op].outputs)
        if index in dynamic
    }
    releases: dict[int, list[int]] = {}
    for tensor, position in last_use.items():
        releases.setdefault(position, []).append(tensor)

    groups: list[tuple[str, list[Step]]] = []
    stretches: list[Stretch] = []
    for chain in plan.layout.chains:
        current = {groups[last.packed][0]: last.packed for last in stretches[-1:]}
        for step in chain:
            backend = plan.choices[step.op].backend
            if backend not in current or backend == RUNTIME:
                current[backend] = len(groups)
                groups.append((backend, []))
            number = current[backend]
            steps = groups[number][1]
            steps.append(step)
            goes_on = stretches and stretches[-1].packed == number and not stretches[-1].releases
            first = stretches.pop().first if goes_on else len(steps) - 1
            stretches.append(Stretch(number, first, len(steps), tuple(releases.get(step.op, ()))))
    return groups, stretches


def walk(plan: GraphPlan) -> Iterator[GraphPlan]:
    yield plan
    for children in plan.children.values():
        for child in children:
            yield from walk(child)
