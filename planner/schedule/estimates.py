"""Estimates the memory and the time of every chain that ends at a unit, for all stripe sizes at once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import accumulate

import numpy as np

from planner.device import Device
from planner.graph import Array
from planner.schedule.problem import Problem, ring_bytes
from planner.schedule.stripes import interleave, stripe_height
from planner.values import NamedTuple

# The pixels per step that a chain can aim for. The last stands for whole tensors.
STRIPES = (1, 12, 24, 48, 96, 192, 512, 2_048, 1 << 40)
LONGEST_CHAIN = 128

# Time is counted in quarters of a native multiply-accumulate, and only where plans differ: starting steps,
# reading weights again in each, and moving activations. A byte costs this much from L1, from L2, and from further.
_QUARTERS = 4
_WEIGHT_COST = (4, 8, 16)
_ACTIVATION_COST = (0, 1, 8)
_SYNCHRONIZATION = 30_000  # for a step that threads share


class Ending(NamedTuple):
    """The chains that end at one unit. Entry [s, n] is the one with stripe size s and n + 1 units."""

    memory: Array
    time: Array


class Estimates:
    """A ring's size barely depends on the chain around it, so it is worked out once, from its readers alone."""

    def __init__(self, problem: Problem, device: Device) -> None:
        self._problem = problem
        self._caches = np.array(device.caches)
        units = problem.units
        heights = [[stripe_height(unit, pixels) for unit in units] for pixels in STRIPES]
        self._heights = heights
        self._scratch = np.array(
            [[u.needs(h).scratch * u.threads for u, h in zip(units, row, strict=True)] for row in heights], np.int64
        )
        self._carry = np.array([unit.needs(unit.row_count).carry for unit in units], np.int64)
        self._weights = np.array(
            [sum(t.nbytes for t in u.node.inputs if t and t.data is not None) for u in units], np.int64
        )
        steps = -(-np.array([unit.row_count for unit in units], np.int64) // np.array(heights, np.int64))
        step_costs = [_QUARTERS * (unit.step_cost + _SYNCHRONIZATION * (unit.threads > 1)) for unit in units]
        self._starts = steps * np.array(step_costs, np.int64)
        self._rereads = (steps - 1) * self._weights

        self._earliest = []  # the first unit that can share a chain with each
        floor = 0
        for at, unit in enumerate(units):
            floor = max(floor, unit.barrier + 1, at - LONGEST_CHAIN + 1) if unit.rule else at
            self._earliest.append(floor)
            floor = floor if unit.rule else at + 1

        self._born, self._died = [0] * (len(units) + 2), [0] * (len(units) + 2)
        for storage in problem.storages.values():
            self._born[storage.birth + 1] += storage.size
            self._died[storage.death + 1] += storage.size
        self._blocks: dict[Hashable, int] = {}
        self.rings = self._estimate_rings()

    def _estimate_rings(self) -> dict[int, Array]:
        """The bytes, per stripe size, of each tensor that some chain could hold as a ring."""
        problem, rings = self._problem, {}
        readers: dict[int, list[int]] = {}
        for at, unit in enumerate(problem.units):
            for tensor, _, _ in unit.links:
                readers.setdefault(tensor, []).append(at)
        for tensor, ats in readers.items():
            storage = problem.storages.get(tensor)
            if not storage or storage.shared or storage.death != ats[-1] or self._earliest[ats[-1]] > storage.birth:
                continue
            if problem.units[ats[0]].in_place_input == tensor:
                rows = [0] * len(STRIPES)
            elif len(ats) == 1:
                rows = [self._window(tensor, ats[0], heights) for heights in self._heights]
            else:
                rows = self._interleaved(tensor, storage.birth, storage.death)
            rings[tensor] = np.array([ring_bytes(problem, tensor, count) for count in rows], np.int64)
        return rings

    def _window(self, tensor: int, at: int, heights: list[int]) -> int:
        unit, height = self._problem.units[at], heights[at]
        reach = next(reach for index, _, reach in unit.links if index == tensor)
        middle = unit.row_count // 2 // height * height
        starts = (0, middle, max(0, middle - height), min(middle + height, unit.row_count - 1))
        return max(1, *(high - low for low, high in (reach(s, min(s + height, unit.row_count)) for s in starts)))

    def _interleaved(self, tensor: int, first: int, last: int) -> list[int]:
        """Networks repeat their blocks, and stripe sizes often give equal heights, so few need interleaving."""
        units = self._problem.units
        block = tuple(
            (
                unit.row_count,
                *(
                    (index == tensor, at - first, reach(0, 1), reach(unit.row_count // 2, unit.row_count))
                    for index, at, reach in unit.links
                ),
            )
            for unit in units[first : last + 1]
        )
        keys = [(block, *heights[first : last + 1]) for heights in self._heights]
        for key, pixels in zip(keys, STRIPES, strict=True):
            if key not in self._blocks:
                self._blocks[key] = interleave(units, first, last, pixels).rings[tensor]
        return [self._blocks[key] for key in keys]

    def endings(self) -> Iterator[Ending]:
        """For each unit in turn."""
        problem, count = self._problem, len(self._problem.units)
        born, died = list(accumulate(self._born)), np.array(list(accumulate(self._died)), np.int64)
        dying: list[list[int]] = [[] for _ in range(count)]
        for tensor in self.rings:
            dying[problem.storages[tensor].death].append(tensor)
        # By writer, for the tensors that have died so far: what they take as rings, and what they would whole.
        ring = np.zeros((len(STRIPES), count), np.int64)
        whole, traffic, spared = np.zeros((3, count), np.int64)
        for last in range(count):
            for tensor in dying[last]:
                storage = problem.storages[tensor]
                ring[:, storage.birth] += self.rings[tensor]
                whole[storage.birth] += storage.size
                traffic[storage.birth] += storage.traffic
                spared[storage.birth] += storage.traffic * _ACTIVATION_COST[self._level(2 * storage.size)]
            span = slice(self._earliest[last], last + 1)
            hot = _totals(ring, span) + _totals(self._carry, span)
            hot += np.maximum.accumulate(self._scratch[:, span][:, ::-1], axis=1)
            memory = hot + (born[last + 1] - died[span][::-1] - _totals(whole, span))
            if last in problem.in_place:
                memory[:, 0] -= problem.storages[problem.in_place[last][0]].size
            level = self._level(hot + _totals(self._weights, span))
            time = _totals(self._starts, span) + _totals(self._rereads, span) * np.take(_WEIGHT_COST, level)
            time += _totals(traffic, span) * np.take(_ACTIVATION_COST, level) - _totals(spared, span)
            yield Ending(memory, time)

    def _level(self, size: Array | int) -> Array:
        return np.searchsorted(self._caches, size)


def _totals(values: Array, span: slice) -> Array:
    """Sums over the last one, two, three... units of the span."""
    return values[..., span][..., ::-1].cumsum(axis=-1)
