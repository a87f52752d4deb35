"""TFLite's sparse format: where each stored value lies in the dense tensor."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from planner import limits
from planner.errors import ModelError
from planner.graph import Array, Shape
from planner.tflite.flatbuffer import Table, frozen

DENSE, COMPRESSED = 0, 1
_INT32 = np.dtype(np.int32)
_INDEX_TYPES: dict[int, np.dtype[Any]] = {1: _INT32, 2: np.dtype(np.uint16), 3: np.dtype(np.uint8)}


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ModelError(f"is sparse, but {problem}")


def read_sparsity(table: Table) -> dict[str, Any]:
    """In the form of an Interpreter's `sparsity_parameters`."""
    _require(table.count(2) <= 2 * limits.RANK, f"has {table.count(2):,} levels")
    levels: list[dict[str, Any]] = []
    for level in table.tables(2):
        form = level.scalar(0, "b")
        _require(form in (DENSE, COMPRESSED), f"has the unknown format {form}")
        if form == DENSE:
            levels.append({"format": form, "dense_size": level.scalar(1, "i")})
        else:
            levels.append({"format": form, "array_segments": _indices(level, 2), "array_indices": _indices(level, 4)})
    return {"traversal_order": table.array(0, _INT32), "block_map": table.array(1, _INT32), "dim_metadata": levels}


def _indices(level: Table, slot: int) -> Array:
    dtype = _INDEX_TYPES.get(level.scalar(slot, "B"))
    vector = level.table(slot + 1)
    if dtype is None or vector is None:
        raise ModelError("is sparse, but lacks its segments or indices")
    return frozen(vector.array(0, dtype).astype(np.int32))


def stored_positions(shape: Shape, sparsity: Mapping[str, Any], most: int) -> Array:
    """The flat dense index of each stored value, of which there may be `most`."""
    positions = np.zeros(1, np.int64)
    levels = sparsity["dim_metadata"]
    for depth, (extent, stride) in enumerate(_level_steps(shape, sparsity)):
        level = levels[depth]
        if level["format"] == DENSE:
            _require(level["dense_size"] == extent, f"its level {depth} has size {level['dense_size']}, not {extent}")
            # Whatever a dense level yields has a segment in the next compressed level, or else a value.
            segments_below = (len(below["array_segments"]) for below in levels[depth:] if below["format"] != DENSE)
            _require(len(positions) * extent <= next(segments_below, most), "has too few values or segments")
            if len(positions):
                positions = np.add.outer(positions, np.arange(extent, dtype=np.int64) * stride).reshape(-1)
        else:
            segments = np.asarray(level["array_segments"], np.int64)
            indices = np.asarray(level["array_indices"], np.int64)
            counts = np.diff(segments)
            _require(
                len(segments) == len(positions) + 1
                and (segments[0], segments[-1]) == (0, len(indices))
                and (counts >= 0).all(),
                f"the segments of its level {depth} do not fit its indices",
            )
            _require(((indices >= 0) & (indices < extent)).all(), f"its level {depth} has an index outside its shape")
            positions = np.repeat(positions, counts.astype(np.intp)) + indices * stride
    return positions


def _level_steps(shape: Shape, sparsity: Mapping[str, Any]) -> list[tuple[int, int]]:
    """Each level's extent and dense stride. Axes past the tensor's rank run inside blocks."""
    rank = len(shape)
    levels = sparsity["dim_metadata"]
    _require(
        len(levels) == len(sparsity["traversal_order"]) == rank + len(sparsity["block_map"]),
        "its levels do not match its rank and blocks",
    )
    order = [int(axis) for axis in sparsity["traversal_order"]]
    _require(sorted(order) == list(range(len(order))), "its traversal order is not a permutation")
    steps = [(extent, math.prod(shape[axis + 1 :])) for axis, extent in enumerate(shape)]
    for block, axis in enumerate(sparsity["block_map"]):
        _require(0 <= axis < rank, f"has blocks along axis {axis}")
        size = levels[order.index(rank + block)].get("dense_size", 0)
        extent, stride = steps[axis]
        _require(0 < size <= extent and extent % size == 0, f"its blocks of {size} do not divide the extent {extent}")
        steps[axis] = (extent // size, stride * size)
        steps.append((size, stride))
    return [steps[axis] for axis in order]
