"""Aligned blocks of bytes, and typed views of them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from edgert.lazy import errors

if TYPE_CHECKING:
    from planner.graph import Array, Shape

_CACHE_LINE = 64


def allocate(size: int, *, zeroed: bool = False) -> Array:
    """Bytes that start on a cache line."""
    try:
        block = (np.zeros if zeroed else np.empty)(size + _CACHE_LINE, np.uint8)
    except (MemoryError, ValueError, OverflowError):
        raise errors.BudgetError(f"this machine cannot allocate {size:,} bytes", size) from None
    start = -address_of(block) % _CACHE_LINE
    return block[start : start + size]


def address_of(array: Array) -> int:
    return array.__array_interface__["data"][0]


def view(base: Array, offset: int, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Part of any contiguous array's bytes, as another type and shape."""
    if offset == 0 and base.dtype == dtype and base.size == math.prod(shape):
        return base.reshape(shape)
    return np.ndarray(shape, dtype, base, offset)
