"""Cuts a graph into chains by dynamic programming: for the least memory, or the least time within a limit.

The search runs on estimates. It then interleaves the chains that it chose, and searches again wherever
one turned out larger than its estimate.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from itertools import accumulate

import numpy as np

from planner.device import Device
from planner.graph import Array
from planner.schedule.estimates import STRIPES, Estimates
from planner.schedule.problem import Problem, ring_bytes
from planner.schedule.stripes import Chain, interleave, rings_of

_NEVER = 1 << 60
_ROUNDS = 12
_ROUNDS_OF_DETAIL = 4  # after these, a ring that one chain found larger is taken to be so in all

Cut = tuple[int, int, int]  # the first unit, the last, and the stripe size


class Search:
    def __init__(self, problem: Problem, device: Device) -> None:
        self._problem = problem
        self._estimates = Estimates(problem, device)
        self._chains: dict[Cut, tuple[Chain, int]] = {}
        self._exact: dict[int, list[Cut]] = {}  # the keys of `_chains`, by last unit
        births = sorted((storage.birth, storage.size) for storage in problem.storages.values())
        deaths = sorted((storage.death, storage.size) for storage in problem.storages.values())
        self._births, self._born = [time for time, _ in births], [0, *accumulate(size for _, size in births)]
        self._deaths, self._died = [time for time, _ in deaths], [0, *accumulate(size for _, size in deaths)]

    def smallest(self) -> tuple[int, list[Chain]]:
        """The lowest peak that was found, and its chains."""
        best: tuple[int, list[Chain]] = (_NEVER, [])
        for attempt in range(_ROUNDS):
            promised, cuts = self._solve(None)
            peak, chains = self._realize(cuts, promised, attempt)
            best = min(best, (peak, chains), key=lambda found: found[0])
            if best[0] <= promised:
                break
        return best

    def fastest(self, limit: int) -> list[Chain] | None:
        for attempt in range(_ROUNDS):
            time, cuts = self._solve(limit)
            if time >= _NEVER // 2:
                break
            peak, chains = self._realize(cuts, limit, attempt)
            if peak <= limit:
                return chains
        return None

    def _solve(self, limit: int | None) -> tuple[int, list[Cut]]:
        count = len(self._problem.units)
        best: Array = np.zeros(count + 1, np.int64)  # for the units before each
        choices: list[Cut] = []
        for last, (memory, time) in enumerate(self._estimates.endings()):
            for cut in self._exact.get(last, ()):
                memory[cut[2], last - cut[0]] = self._chains[cut][1]
            before = best[last + 1 - memory.shape[1] : last + 1][::-1]
            if limit is None:
                totals = np.maximum(before, memory)
            else:
                totals = np.where((memory <= limit) & (before < _NEVER), before + time, _NEVER)
            stripe, more = divmod(int(totals.argmin()), totals.shape[1])
            best[last + 1] = totals[stripe, more]
            choices.append((last - more, last, stripe))
        cuts, last = [], count - 1
        while last >= 0:
            cuts.append(choices[last])
            last = choices[last][0] - 1
        return int(best[count]), cuts[::-1]

    def _realize(self, cuts: list[Cut], expected: int, attempt: int) -> tuple[int, list[Chain]]:
        for cut in cuts:
            first, last, stripe = cut
            if cut not in self._chains:
                chain = interleave(self._problem.units, first, last, STRIPES[stripe])
                self._chains[cut] = (chain, self._memory(chain))
                self._exact.setdefault(last, []).append(cut)
            chain, memory = self._chains[cut]
            if memory > expected and attempt >= _ROUNDS_OF_DETAIL:
                for index, rows in rings_of(self._problem, chain).items():
                    estimate = self._estimates.rings[index]
                    estimate[stripe] = max(estimate[stripe], ring_bytes(self._problem, index, rows))
        return max((self._chains[cut][1] for cut in cuts), default=0), [self._chains[cut][0] for cut in cuts]

    def _memory(self, chain: Chain) -> int:
        problem = self._problem
        size = self._born[bisect_right(self._births, chain.last)] - self._died[bisect_left(self._deaths, chain.first)]
        for index, rows in rings_of(problem, chain).items():
            size += ring_bytes(problem, index, rows) - problem.storages[index].size
        size -= sum(problem.storages[index].size for index in chain.aliases)
        if chain.first == chain.last and chain.last in problem.in_place:
            size -= problem.storages[problem.in_place[chain.last][0]].size
        members = list(zip(problem.units[chain.first : chain.last + 1], chain.heights, strict=True))
        size += sum(unit.needs(height).carry for unit, height in members)
        return size + max(unit.needs(height).scratch * unit.threads for unit, height in members)
