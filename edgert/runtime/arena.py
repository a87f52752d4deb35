"""A workspace's arena, allocated here or lent by the caller, and how workspaces take turns in a lent one."""

from __future__ import annotations

import threading
from typing import Any
from weakref import WeakSet, ref

import numpy as np

from edgert.runtime.memory import allocate, view
from planner.errors import BudgetError, InputError
from planner.graph import Array
from planner.lower.state import State

_ALIGNMENT = 16


class Turn:
    """Who is using some memory. Every workspace in the same bytes has the same one."""

    __slots__ = ("lock", "owner", "running")

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.owner: ref[Arena] | None = None
        self.running = False


_lent: WeakSet[Arena] = WeakSet()
_lent_lock = threading.Lock()


class Arena:
    """The state, then the working part. While another model runs in the same bytes, the state is parked aside."""

    def __init__(self, state: State, working_bytes: int, buffer: Any = None) -> None:
        self._layout, self.lent = state, buffer is not None
        size = state.size + working_bytes
        self.whole = allocate(size) if buffer is None else _as_bytes(buffer, size)
        self.state, self.working = self.whole[: state.size], self.whole[state.size :]
        self.token = ref(self)
        self._parked = np.zeros(state.size, np.uint8) if self.lent else None
        self.turn = self._join() if self.lent else Turn()

    def _join(self) -> Turn:
        with _lent_lock:
            turns = {other.turn for other in _lent if np.may_share_memory(other.whole, self.whole)}
            if len(turns) > 1:
                raise InputError("the arena overlaps those of two runners that do not share theirs with each other")
            self.turn = turns.pop() if turns else Turn()
            _lent.add(self)
            return self.turn

    def enter(self) -> None:
        """Takes the memory over from its last user. The caller holds the turn's lock."""
        if self.turn.owner is not self.token:
            previous = self.turn.owner() if self.turn.owner else None
            if previous is not None and previous._parked is not None:
                previous._parked[:] = previous.state
            self.turn.owner = None
            if self._parked is not None:
                self.state[:] = self._parked
            self.turn.owner = self.token

    def leave(self) -> None:
        with _lent_lock:
            _lent.discard(self)

    def room(self, size: int) -> Array:
        """The working part, grown if a new input shape needs more. Whatever was bound to the old one is stale."""
        if size > len(self.working):
            if self.lent:
                needed = len(self.state) + size
                raise BudgetError(f"these inputs need an arena of {needed:,} bytes, not {len(self.whole):,}", needed)
            whole = allocate(len(self.state) + size)
            whole[: len(self.state)] = self.state
            self.whole, self.state, self.working = whole, whole[: len(self.state)], whole[len(self.state) :]
        return self.working

    def clear(self, *, resources: bool) -> None:
        if resources:
            self.state[:] = 0
        for tensor, offset, resource in self._layout.variables.values():
            if not resource:
                quiet = tensor.zero_point if tensor.type == "int8" else 0
                view(self.state, offset, tensor.shape, tensor.dtype)[...] = quiet


def _as_bytes(buffer: Any, size: int) -> Array:
    try:
        memory = memoryview(buffer)
    except (TypeError, ValueError):
        raise InputError(f"the arena must be a writable buffer, not {type(buffer).__name__}") from None
    if memory.readonly or not memory.c_contiguous:
        raise InputError("the arena must be writable and contiguous")
    if memory.nbytes < size:
        raise InputError(f"the arena has {memory.nbytes:,} bytes, but the plan needs {size:,}")
    if not memory.nbytes:
        return allocate(0)
    array = np.frombuffer(memory, np.uint8)
    if array.ctypes.data % _ALIGNMENT:
        raise InputError(
            f"the arena must start at a multiple of {_ALIGNMENT} bytes; edgert.arena_for makes one that does"
        )
    return array
