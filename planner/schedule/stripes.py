"""Interleaves the steps of one chain, and finds how many rows each ring must hold for it."""

from __future__ import annotations

from collections.abc import Sequence

from planner.plan.steps import Step
from planner.schedule.problem import Problem, Unit
from planner.values import NamedTuple

_MOST_STEPS = 1_024  # of one operator; a taller tensor gets taller stripes


class Chain(NamedTuple):
    first: int  # units, both included
    last: int
    steps: tuple[Step, ...]
    rings: dict[int, int]  # the rows that must exist at once, of each tensor that the chain writes
    heights: tuple[int, ...]  # each unit's tallest step
    aliases: dict[int, int]  # the tensors that are worked on in place, each with the one whose rows it shares


def whole_chains(problem: Problem) -> list[Chain]:
    """Every operator alone, in one step."""
    chains = []
    for at, unit in enumerate(problem.units):
        rows = unit.row_count
        chains.append(
            Chain(at, at, (Step(unit.position, 0, rows),), dict.fromkeys(unit.node.op.outputs, rows), (rows,), {})
        )
    return chains


def rings_of(problem: Problem, chain: Chain) -> dict[int, int]:
    """The tensors that never exist whole, with their rows."""
    return {
        index: rows
        for index, rows in chain.rings.items()
        if (storage := problem.storages.get(index))
        and not storage.shared
        and storage.birth < storage.death <= chain.last
    }


def stripe_height(unit: Unit, pixels: int) -> int:
    """The rows in a step of at least so many pixels."""
    return min(unit.row_count, max(-(-pixels // unit.pixels), -(-unit.row_count // _MOST_STEPS)))


def interleave(units: Sequence[Unit], first: int, last: int, pixels: int) -> Chain:
    return _Interleaver(units[first : last + 1], first, pixels).chain()


class _Interleaver:
    """The last unit pulls exactly the rows that it needs through its ancestors, so nothing is made early or twice.

    A branch that leaves those ancestors and never returns is pushed instead: it runs as soon as it can, so
    that it keeps no row of theirs waiting.
    """

    def __init__(self, units: Sequence[Unit], first: int, pixels: int) -> None:
        self._units, self._first = units, first
        self._limits = [stripe_height(unit, pixels) for unit in units]
        self._done = [0] * len(units)
        self._heights = [0] * len(units)
        self._rings: dict[int, int] = {}
        self._steps: list[Step] = []

        # Each unit pulls its shallowest input first. Take a residual block whose two branches both read x:
        #     a = conv(conv(x));  b = conv1x1(x);  y = add(a, b)
        # Pulling a row of `a` makes rows of x ahead of that row. If `b` has read its row by then, x's ring need not
        # keep that row for it.
        self._links = [[(t, at - first, reach) for t, at, reach in unit.links if at >= first] for unit in units]
        depths: list[int] = []
        for links in self._links:
            links.sort(key=lambda link: depths[link[1]])
            depths.append(depths[links[-1][1]] + 1 if links else 0)

        # Tensors that share rows in turn: the last of them, and the writer that runs furthest ahead.
        self._aliases: dict[int, int] = {}
        self._leaders: dict[int, int] = {}
        for at in reversed(range(len(units))):
            for tensor, writer, _ in self._links[at]:
                if tensor == units[at].in_place_input:
                    output = units[at].node.op.outputs[0]
                    self._aliases[tensor] = self._aliases.get(output, output)
                    self._leaders[self._aliases[tensor]] = writer

        trunk = {len(units) - 1}
        for at in reversed(range(len(units))):
            trunk.update(writer for _, writer, _ in self._links[at] if at in trunk)
        self._driven = set(trunk)
        self._pushes: list[list[int]] = [[] for _ in units]
        for at, links in enumerate(self._links):
            for writer in sorted({writer for _, writer, _ in links} & self._driven) if at not in trunk else ():
                self._driven.add(at)
                self._pushes[writer].append(at)

    def chain(self) -> Chain:
        for at in reversed(range(len(self._units))):
            self._pull(at, self._units[at].row_count)
        for unit, height in zip(self._units, self._heights, strict=True):
            for tensor in unit.node.op.outputs:
                storage = self._aliases.get(tensor, tensor)
                self._rings[storage] = max(self._rings.get(storage, 0), height)
        last = self._first + len(self._units) - 1
        return Chain(self._first, last, tuple(self._steps), self._rings, tuple(self._heights), self._aliases)

    def _pull(self, at: int, target: int) -> None:
        while self._done[at] < target:
            self._step(at, min(target, self._done[at] + self._limits[at]))

    def _push(self, at: int) -> None:
        done, count = self._done, self._units[at].row_count
        while done[at] < count:
            stop = min(count, done[at] + self._limits[at])
            for _, writer, reach in self._links[at]:
                if writer in self._driven and done[writer] < reach(done[at], stop)[1]:
                    return
            self._step(at, stop)

    def _step(self, at: int, stop: int) -> None:
        done, rings = self._done, self._rings
        start = done[at]
        reads = [(tensor, writer, *reach(start, stop)) for tensor, writer, reach in self._links[at]]
        for _, writer, low, high in reads:
            if low < high:
                self._pull(writer, high)
        if done[at] != start:  # one of those pulls pushed this very step
            return
        for tensor, writer, low, high in reads:
            storage = self._aliases.get(tensor, tensor)
            rows = done[self._leaders.get(storage, writer)] - low
            if low < high and rows > rings.get(storage, 0):
                rings[storage] = rows
        self._steps.append(Step(self._units[at].position, start, stop))
        self._heights[at] = max(self._heights[at], stop - start)
        done[at] = stop
        for follower in self._pushes[at]:
            self._push(follower)
