"""Quantizes float activations at run time, as the reference does before it applies quantized weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from edgert.numerics.fixedpoint import round_half_away
from planner.graph import Array


class Grid(NamedTuple):
    """The int8 grids of some values, one for each index of the axes that were not reduced."""

    scale: Array
    inverse: Array
    zero_point: Array
    lowest: int
    rounding: str

    def quantize(self, values: Array) -> None:
        """Replaces values by their stored ones less the zero point, so that zero stays zero."""
        values *= self.inverse
        if self.rounding == "tflite":
            rounded = round_half_away(values + self.zero_point)
        else:
            # LiteRT's vector code rounds before it adds the zero point, and does so by adding a half.
            rounded = np.trunc(values + np.copysign(np.float32(0.5), values)) + self.zero_point
        np.clip(rounded, self.lowest, 127, out=values)
        values -= self.zero_point


def grid_of(values: Array, axes: tuple[int, ...], asymmetric: bool, rounding: str) -> Grid:
    """The grids that span `values` along `axes`."""
    low = values.min(axes, keepdims=True, initial=0)
    high = values.max(axes, keepdims=True, initial=0)
    if not asymmetric:
        steps = np.float32(127)
        extent = np.where(low == high, steps, np.maximum(-low, high))
        return Grid(extent / steps, steps / extent, np.zeros_like(extent), -127, rounding)
    extent = np.subtract(high, low, dtype=np.float64 if rounding == "tflite" else np.float32)
    scale = np.where(low == high, 1.0, extent.astype(np.float64) / 255)
    below, above = -low / scale, high / scale
    # The zero point is taken from the end that gives the smaller rounding error.
    zero_point = np.where(128 + below < 127 + above, below - 128, 127 - above)
    zero_point = round_half_away(np.clip(zero_point, -128, 127))
    scale = scale.astype(np.float32)
    return Grid(scale, np.float32(1) / scale, zero_point.astype(np.float32), -128, rounding)
