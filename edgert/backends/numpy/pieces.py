"""Cuts a step into pieces that are contiguous in every ring, and those into tiles that stay in cache."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from edgert.backends.numpy.kernel import Rows
from planner.graph import Array, Node, Shape, Tensor
from planner.ops import facts_of

TILE = 16384  # elements


def matching_runs(tensors: Sequence[Rows], start: int, stop: int) -> Iterator[list[Array]]:
    """Rows [start, stop) of several tensors, as views of the same rows of each."""
    while start < stop:
        views = [rows.data[start % len(rows.data) :] for rows in tensors]
        count = min(stop - start, *map(len, views))
        yield [view[:count] for view in views]
        start += count


def tiles(shape: Shape) -> Iterator[tuple[int | slice, ...]]:
    """Indices that cut a shape into contiguous parts of at most TILE elements."""
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= TILE)
    step = TILE // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for first in range(0, shape[axis], step):
            yield (*outer, slice(first, first + step))


def step_size(node: Node, tensor: Tensor, rows: int) -> int:
    """How many elements of a streamed operand a step of `rows` rows covers."""
    return rows * math.prod(tensor.row_shape) if facts_of(node.kind).rows(node) else tensor.size
