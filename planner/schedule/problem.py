"""A graph in one order, reduced to what scheduling needs: units of work, and the storage that passes between them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from planner.capabilities import HOST, Capabilities, Needs
from planner.errors import blame
from planner.graph import Graph, Node, align
from planner.lower.assign import Assigned
from planner.ops import facts_of
from planner.ops.facts import Reach, RowRule
from planner.schedule.views import Views
from planner.values import NamedTuple

_LINE = 64  # threads' scratch must not share a cache line


class Unit(NamedTuple):
    """An operator that runs. Units are numbered in running order."""

    position: int
    node: Node
    rule: RowRule | None  # None if it runs in one step, alone in its chain
    row_count: int  # that its steps cover
    pixels: int  # in a row
    needs: Callable[[int], Needs]  # aligned, for steps of so many rows
    threads: int
    memory: str
    step_cost: int
    # The tensors that earlier units write and that it can read as they are written, each with its writer.
    links: tuple[tuple[int, int, Reach], ...]
    barrier: int  # the last unit that must have finished before it starts, or -1
    # An input that only this unit reads, and that a chain can therefore write straight into the rows of its output.
    in_place_input: int | None = None


class Storage:
    """Arena bytes for a tensor and its views, from the unit that first writes them to the one that last reads."""

    def __init__(self, size: int, memory: str, birth: int, shared: bool) -> None:
        self.size, self.memory, self.birth, self.death = size, memory, birth, birth
        self.shared = shared  # with views, so never a ring
        self.traffic = 0


class Problem(NamedTuple):
    graph: Graph
    units: tuple[Unit, ...]
    views: Views
    storages: Mapping[int, Storage]  # by the tensor that holds the bytes
    in_place: Mapping[int, tuple[int, int]]  # per unit: the storage that it could write over another, and that other
    alignment: int

    def root(self, tensor: int) -> tuple[int, int]:
        return self.views.roots.get(tensor, (tensor, 0))


def build_problem(
    assigned: Assigned,
    order: Sequence[int],
    views: Views,
    outside: Collection[int],
    backends: Mapping[str, Capabilities],
    threads: int,
    alignment: int,
) -> Problem:
    """`outside` are the tensors that lie in the caller's arrays."""
    graph = assigned.graph
    units: list[Unit] = []
    writers: dict[int, int] = {}
    finished: dict[int, int] = {}  # for views, accumulations and variables: the unit after which they can be used
    for position in order:
        op = graph.operators[position]
        if position in views.operators:
            after = max((writers.get(index, finished.get(index, -1)) for index in op.inputs), default=-1)
            finished.update(dict.fromkeys(op.outputs, after))
            continue
        with blame(op):
            unit = _unit(position, graph.node(op), backends[assigned.choices[position].backend], threads, alignment)
        reaches = unit.rule.reach if unit.rule else (None,) * len(op.inputs)
        links, barrier = [], -1
        for index, reach in zip(op.inputs, reaches, strict=True):
            if reach and index in writers:
                links.append((index, writers[index], reach))
            else:
                barrier = max(barrier, writers.get(index, finished.get(index, -1)))
        (writers if unit.rule and not unit.rule.accumulates else finished).update(dict.fromkeys(op.outputs, len(units)))
        units.append(unit._replace(links=tuple(links), barrier=barrier))

    problem = Problem(graph, tuple(units), views, {}, {}, alignment)
    problem = problem._replace(storages=_storages(problem, assigned.memories, outside))
    readers = Counter(index for unit in units for index in set(unit.node.op.inputs))
    units = [unit._replace(in_place_input=_in_place_input(problem, at, readers)) for at, unit in enumerate(units)]
    return problem._replace(units=tuple(units), in_place=_in_place(problem))


def _unit(position: int, node: Node, backend: Capabilities, threads: int, alignment: int) -> Unit:
    operands = [tensor for tensor in (*node.inputs, *node.outputs) if tensor]
    plain = not any(tensor.dynamic or tensor.variable or not tensor.size for tensor in operands)
    rule = facts_of(node.kind).rows(node) if plain and backend.memory == HOST and backend.streams(node) else None
    threads = threads if backend.threaded else 1
    unit = max(alignment, _LINE if threads > 1 else 1)

    known: dict[int, Needs] = {}

    def needs(rows: int) -> Needs:
        if rows not in known:
            with blame(node.op):
                scratch, carry = backend.needs(node, rows)
            known[rows] = Needs(align(int(scratch), unit), align(int(carry), alignment))
        return known[rows]

    pixels = math.prod((node.input(0) if rule.accumulates else node.output).shape[2:-1]) if rule else 1
    return Unit(
        position,
        node,
        rule,
        rule.count if rule else 1,
        pixels,
        needs,
        threads,
        backend.memory,
        backend.step_cost,
        (),
        -1,
    )


def _storages(problem: Problem, memories: Mapping[int, str], outside: Collection[int]) -> dict[int, Storage]:
    graph, storages = problem.graph, dict[int, Storage]()

    def touch(time: int, index: int) -> None:
        root = problem.root(index)[0]
        tensor = graph.tensors[root]
        if root in outside or tensor.data is not None or tensor.variable or tensor.dynamic:
            return
        if root not in storages:
            size = align(tensor.nbytes, problem.alignment)
            storages[root] = Storage(size, memories.get(root, HOST), time, root in problem.views.roots)
        storages[root].death = time
        storages[root].traffic += graph.tensors[index].nbytes

    # Inputs and outputs that lie in the arena are in use before the first unit and after the last.
    uses = [(-1, graph.inputs)]
    uses += [(time, (*unit.node.op.inputs, *unit.node.op.outputs)) for time, unit in enumerate(problem.units)]
    for time, indices in (*uses, (len(problem.units), graph.outputs)):
        for index in indices:
            if index >= 0:
                touch(time, index)
    return storages


def _in_place(problem: Problem) -> dict[int, tuple[int, int]]:
    found = {}
    for time, unit in enumerate(problem.units):
        if facts_of(unit.node.kind).in_place and len(unit.node.outputs) == 1:
            target = problem.root(unit.node.op.outputs[0])[0]
            sources = filter(partial(_can_overwrite, problem, time, target), _input_roots(problem, unit))
            if (source := next(sources, None)) is not None:
                found[time] = (target, source)
    return found


def _in_place_input(problem: Problem, time: int, readers: Mapping[int, int]) -> int | None:
    unit = problem.units[time]
    if not facts_of(unit.node.kind).in_place or len(unit.node.outputs) != 1:
        return None
    target = unit.node.op.outputs[0]
    for source, _, _ in unit.links:
        alone = readers[source] == 1 and not {source, target} & problem.views.roots.keys()
        if alone and _can_overwrite(problem, time, target, source):
            return source
    return None


def _input_roots(problem: Problem, unit: Unit) -> list[int]:
    return [problem.root(index)[0] for index in unit.node.op.inputs]


def _can_overwrite(problem: Problem, time: int, target: int, source: int) -> bool:
    if target not in problem.storages or source not in problem.storages or problem.storages[source].death != time:
        return False
    unit, tensors = problem.units[time], problem.graph.tensors
    output = unit.node.output
    readers = (t for t, root in zip(unit.node.inputs, _input_roots(problem, unit), strict=True) if root == source)
    alike = all(t and t.shape == output.shape and t.nbytes == output.nbytes for t in readers)
    return alike and tensors[source].nbytes == tensors[target].nbytes == output.nbytes


def ring_bytes(problem: Problem, index: int, rows: int) -> int:
    tensor = problem.graph.tensors[index]
    return align(min(rows, tensor.rows) * tensor.row_bytes, problem.alignment)
