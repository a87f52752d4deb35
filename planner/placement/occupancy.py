"""Finds the lowest free offset for a buffer among those already placed, without visiting each of them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from math import gcd

from planner.graph import align
from planner.placement.buffers import Buffer


class Occupancy:
    """The bytes in use over time, for the given buffers, which count time in sections.

    Time is cut into blocks of 2**level sections. A block keeps the bytes that are in use throughout it and those in
    use at some point of it, each as the sorted edges [start, end, start, end, ...] of merged ranges. A lifetime is a
    few blocks, so the cost grows with neither its length nor the number of buffers that are packed tight beside it.
    """

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self._levels = max((buffer.upper - buffer.lower for buffer in buffers), default=1).bit_length()
        self._alignment = gcd(*(buffer.alignment for buffer in buffers))
        # Blocks are numbered as in a binary heap: the parent of a block is block // 2.
        self._leaves = 1 << max((buffer.upper for buffer in buffers), default=1).bit_length()
        self._throughout: defaultdict[int, list[int]] = defaultdict(list)
        self._sometime: defaultdict[int, list[int]] = defaultdict(list)
        self._blocks: dict[tuple[int, int], tuple[list[int], list[int]]] = {}

    def lowest(self, buffer: Buffer) -> int:
        """The lowest aligned offset at which the buffer meets no other."""
        inside, around = self._blocks_of(buffer)
        taken = [self._sometime[block] for block in inside if block in self._sometime]
        taken += [self._throughout[block] for block in around if block in self._throughout]
        size, alignment = buffer.size, buffer.alignment
        offset, previous = 0, -1
        while offset != previous:
            previous = offset
            for edges in taken:
                at = bisect_right(edges, offset) & ~1
                while at < len(edges) and edges[at] < offset + size:
                    offset = max(offset, edges[at + 1] + -edges[at + 1] % alignment)
                    at += 2
        return offset

    def add(self, buffer: Buffer, offset: int) -> None:
        """Marks the buffer's bytes as in use."""
        inside, around = self._blocks_of(buffer)
        # No buffer can start in this padding, and counting it as used lets neighbouring ranges merge.
        end = align(offset + buffer.size, self._alignment)
        for block in inside:
            if block < self._leaves:
                _merge(self._throughout[block], offset, end)
            _merge(self._sometime[block], offset, end)
        for block in around:
            _merge(self._sometime[block], offset, end)

    def _blocks_of(self, buffer: Buffer) -> tuple[list[int], list[int]]:
        """The blocks that make up the lifetime, and the larger blocks that it covers in part."""
        lifetime = buffer.lower, buffer.upper
        if lifetime not in self._blocks:
            inside = []
            left, right = buffer.lower + self._leaves, buffer.upper + self._leaves
            while left < right:
                if left & 1:
                    inside.append(left)
                if right & 1:
                    inside.append(right - 1)
                left, right = (left + 1) >> 1, right >> 1
            around = []
            left, right = buffer.lower + self._leaves, buffer.upper + self._leaves
            for level in range(1, self._levels):
                first, last = left >> level, (right - 1) >> level
                starts_within = first << level != left
                if starts_within:
                    around.append(first)
                if (last + 1) << level != right and not (starts_within and first == last):
                    around.append(last)
            self._blocks[lifetime] = inside, around
        return self._blocks[lifetime]


def _merge(edges: list[int], start: int, end: int) -> None:
    left, right = bisect_left(edges, start), bisect_right(edges, end)
    if left & 1:
        edges[left:right] = () if right & 1 else (end,)
    else:
        edges[left:right] = (start,) if right & 1 else (start, end)
