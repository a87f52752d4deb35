"""What both kinds of suppression need: the overlap of boxes, and the reference's order among equal scores."""

from __future__ import annotations

import numpy as np

from planner.graph import Array


class HeapItem(float):
    """A heap's item that compares by its key alone.

    The reference leaves ties to the heap routines of GNU's C++ library, and `heapq` makes the same moves.
    """

    __slots__ = ("index",)
    index: int


def entry(key: float, index: int) -> HeapItem:
    item = HeapItem(key)
    item.index = index
    return item


def overlap(first: Array, second: Array) -> Array:
    """Intersection over union, in float32, of boxes whose first axis is (top, left, bottom, right).

    The other axes broadcast. A box without area overlaps nothing.
    """
    first_sides, second_sides = first[2:] - first[:2], second[2:] - second[:2]
    sides = np.maximum(np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2]), np.float32(0))
    shared = sides[0] * sides[1]
    union = first_sides[0] * first_sides[1] + second_sides[0] * second_sides[1] - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)
