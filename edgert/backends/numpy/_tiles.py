"""Cuts a step into tiles, lays their temporaries out in scratch, and copies in the input rows that a window reads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from operator import call
from typing import Any

import numpy as np

from edgert.backends.numpy.kernel import Do, Rows, assign
from planner.graph import Array, Shape
from planner.ops.window import Window
from planner.values import NamedTuple

# A tile's temporaries should stay in cache from one pass to the next, but each tile pays for a dozen calls.
TILE_BYTES = 640 * 1024


class ScratchArray(NamedTuple):
    """An array in scratch, which one call makes: slicing, viewing and reshaping would take three."""

    shape: Shape
    dtype: np.dtype[Any]
    offset: int
    strides: Shape | None = None

    def within(self, scratch: Array) -> Array:
        shape, dtype, offset, strides = self
        return np.ndarray(shape, dtype, scratch, offset, strides)

    @property
    def end(self) -> int:
        """Where the next region may start, if this one is contiguous."""
        return self.offset + -(-math.prod(self.shape) * self.dtype.itemsize // 16) * 16

    def seen_as(self, shape: Shape, steps: Shape) -> ScratchArray:
        """The same bytes, with strides counted in elements."""
        return ScratchArray(shape, self.dtype, self.offset, tuple(step * self.dtype.itemsize for step in steps))

    def in_runs(self, axes: int) -> ScratchArray:
        """With its last axes, which are contiguous, as one element, which numpy copies without starting a loop."""
        run = np.dtype((np.void, math.prod(self.shape[-axes:]) * self.dtype.itemsize))
        return ScratchArray(self.shape[:-axes], run, self.offset, self.strides and self.strides[:-axes])


def tallest_tile(scratch_of: Callable[[int], int]) -> int:
    """How many rows fit in a tile. Regions overlap, so a row's full price shows only in tall ones."""
    per_row = (scratch_of(2048) - scratch_of(1024)) // 1024
    return 1 + max(TILE_BYTES - scratch_of(1), 0) // max(per_row, 1)


def image_tiles(output: Rows, start: int, stop: int, height: int, tallest: int) -> Iterator[tuple[int, int, Array]]:
    """Output rows [start, stop) as (image, first line, rows); no tile crosses an image's or the ring's end."""
    data = output.data
    while start < stop:
        image, line = divmod(start, height)
        slot = start % len(data)
        count = min(stop - start, height - line, len(data) - slot, tallest)
        yield image, line, data[slot : slot + count]
        start += count


class Stage:
    """The padded copy of what a tile reads, as an array of (bands, lines, width, channels).

    One band holds consecutive lines. Where a window skips lines, each of its rows has a band of its own instead.
    """

    def __init__(self, window: Window) -> None:
        y, x = window.y, window.x
        self._y = y
        self._banded = y.dilation > 1 or y.stride > y.kernel
        self._width = max(x.out_size - 1, 0) * x.stride + x.span
        self._channels = window.channels
        columns = min(max(self._width - x.before, 0), x.size)
        self._inside = slice(x.before, x.before + columns)
        self._columns = slice(columns) if columns < x.size else None
        self._has_margins = columns < self._width

    def shape(self, rows: int) -> Shape:
        y = self._y
        lines = (y.kernel, rows) if self._banded else (1, (rows - 1) * y.stride + y.span)
        return (*lines, self._width, self._channels)

    def line_steps(self, rows: int) -> tuple[int, int]:
        """The staged lines from one output row to the next, and from one row of the window to the next."""
        return (1, rows) if self._banded else (self._y.stride, 1)

    def load(self, stage: Array, source: Rows, image: int, line: int, padding: Any, do: Do = call) -> None:
        """Fills the stage of a tile that starts at output line `line`."""
        y = self._y
        top = line * y.stride - y.before
        bands, lines = stage.shape[:2]
        step = y.stride if self._banded else 1
        if self._has_margins or top < 0 or top + (bands - 1) * y.dilation + (lines - 1) * step >= y.size:
            do(stage.fill, padding)
        base, data = image * y.size, source.data
        for band in range(bands):
            first = top + band * y.dilation
            done = max(-(first // step), 0)
            stop = min(-((first - y.size) // step), lines)
            while done < stop:
                slot = (base + first + done * step) % len(data)
                rows = data[slot : slot + (stop - done) * step : step]
                count = len(rows)
                assign(
                    stage[band, done : done + count, self._inside],
                    rows[:, self._columns] if self._columns else rows,
                    do,
                )
                done += count
