"""The units of time and of memory that plans and backends share."""

from __future__ import annotations

from planner.values import NamedTuple

# The bases that a graph's addresses count from: the arena's working part, the state, the graph's inputs, its outputs,
# and then each of its dynamic tensors, in the order of their indices.
WORKING = 0
STATE = 1
FIRST_IO = 2


class Address(NamedTuple):
    """Where a tensor lies: `offset` bytes into a base, or into a backend's own memory if `base` is None.

    It is aligned to its element size only. Row r is at (r % ring) * row_bytes; a whole tensor has ring == rows.
    """

    base: int | None
    offset: int
    ring: int


class Step(NamedTuple):
    """Rows [start, stop) of the operator at position `op`. Its steps come in order and cover its rows once."""

    op: int
    start: int
    stop: int


class Block(NamedTuple):
    """Working bytes in an operator's backend's memory."""

    offset: int = 0
    size: int = 0
