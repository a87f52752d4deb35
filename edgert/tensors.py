"""Where each tensor's bytes are during a run."""

from __future__ import annotations

from typing import Any

from planner.graph import Array, Tensor


class Frame:
    """One graph's memory in one workspace."""

    # Contiguous arrays: the arena's working and persistent parts (uint8), then the graph's inputs and outputs,
    # which are re-pointed on every run. The list itself stays the same object.
    bases: list[Array]
    # The arenas in backends' own memories, by `Capabilities.memory`.
    memories: dict[str, Any]
    # The graph's inputs and outputs, in the order of `bases[2:]`.
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
