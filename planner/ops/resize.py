"""Resizing of images: shapes, and the coordinate tables that every backend's kernels share."""

from __future__ import annotations

import numpy as np

from planner.graph import Array, Node, Shape
from planner.ops.facts import Facts, RowRule, define
from planner.ops.parameters import checked_input, integers
from planner.values import NamedTuple

FRACTION_BITS = 10  # of the coordinates with which int8 and int16 are interpolated

# Beyond this the reference's 32-bit coordinates overflow.
_LARGEST_EXTENT = 2**20
# A row rule holds a table with an entry for each line, so it is made only up to this height.
_TALLEST_STREAMED = 2**14


class Taps(NamedTuple):
    """Output position p is input[lower[p]] * (1 - fraction[p]) + input[upper[p]] * fraction[p], along one axis."""

    lower: Array  # int32
    upper: Array  # int32
    # float32, or for int8 and int16 an int32 with FRACTION_BITS. It is negative only where lower == upper.
    fraction: Array


def _ratio(node: Node, axis: int) -> tuple[int, int]:
    size, out_size = node.input(0).shape[axis], node.output.shape[axis]
    return (size - 1, out_size - 1) if node.options["align_corners"] and out_size > 1 else (size, out_size)


def _coordinates(node: Node, axis: int) -> Array:
    """Where each output pixel, or its centre, falls in the input."""
    size, out_size = _ratio(node, axis)
    centre = np.float32(0.5 if node.options["half_pixel_centers"] else 0)
    return (np.arange(node.output.shape[axis], dtype=np.float32) + centre) * (np.float32(size) / np.float32(out_size))


def nearest_indices(node: Node, axis: int) -> Array:
    """The input position that each output position along axis 1 or 2 copies, as int32."""
    nearest = np.floor(_coordinates(node, axis).astype(np.float64) + (0.5 if node.options["align_corners"] else 0))
    return np.minimum(nearest, node.input(0).shape[axis] - 1).astype(np.int32)


def bilinear_taps(node: Node, axis: int) -> Taps:
    """The taps along axis 1 or 2."""
    centred = node.options["half_pixel_centers"]
    if node.output.type in ("int8", "int16"):
        one = 1 << FRACTION_BITS
        size, out_size = _ratio(node, axis)
        step = (one * size + out_size // 2) // out_size
        places = np.arange(node.output.shape[axis], dtype=np.int32) * step + (step // 2 - one // 2 if centred else 0)
        lower, upper = np.maximum(places // one, 0), -(-places // one)
        fraction = (places - lower * one).astype(np.int32)
    else:
        places = _coordinates(node, axis) - np.float32(0.5 if centred else 0)
        lower, upper = np.maximum(np.floor(places), np.float32(0)), np.ceil(places)
        fraction = places - lower
    # A step that was rounded up can carry `lower` past the edge, where the reference reads outside the image.
    last = node.input(0).shape[axis] - 1
    return Taps(np.minimum(lower, last).astype(np.int32), np.minimum(upper, last).astype(np.int32), fraction)


def _shapes(node: Node) -> list[Shape]:
    shape = checked_input(node, 2)
    node.require(len(shape) == 4, f"needs an input of rank 4, not {len(shape)}")
    both = node.options["align_corners"] and node.options["half_pixel_centers"]
    node.require(not both or node.kind != "RESIZE_BILINEAR", "sets both align_corners and half_pixel_centers")
    size = integers(node, 1, "new size", 2)
    node.require(
        all(0 < extent <= _LARGEST_EXTENT for extent in shape[1:3] + size),
        f"resizes {list(shape[1:3])} to {list(size)}; each extent must be from 1 to {_LARGEST_EXTENT}",
    )
    return [(shape[0], *size, shape[3])]


def streams(node: Node) -> bool:
    return node.output.shape[1] <= _TALLEST_STREAMED


def _rows(node: Node) -> RowRule | None:
    height, out_height = node.input(0).shape[1], node.output.shape[1]
    if not streams(node):
        return None
    if node.kind == "RESIZE_BILINEAR":
        lower, upper = (table.tolist() for table in bilinear_taps(node, 1)[:2])
    else:
        lower = upper = nearest_indices(node, 1).tolist()

    def reach(start: int, stop: int) -> tuple[int, int]:
        first_image, first = divmod(start, out_height)
        last_image, last = divmod(stop - 1, out_height)
        return first_image * height + lower[first], last_image * height + upper[last] + 1

    return RowRule(node.output.rows, (reach, None))


define("RESIZE_BILINEAR", facts=Facts(_shapes, _rows, macs=lambda node: 4 * node.output.size))
define("RESIZE_NEAREST_NEIGHBOR", facts=Facts(_shapes, _rows))
