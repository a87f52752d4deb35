"""Spreads buffers over several memory regions."""

from collections.abc import Sequence

from planner.placement.arena import DEFAULT_STEPS, place
from planner.placement.buffers import Buffer, height


def place_in_regions(
    buffers: Sequence[Buffer], capacities: Sequence[int], *, steps: int = DEFAULT_STEPS
) -> list[tuple[int, int]] | None:
    """A (region, offset) for each buffer, or None if no fit was found. Regions come fastest first."""
    for region, capacity in enumerate(capacities):
        offsets = place(buffers, steps=steps)
        if height(buffers, offsets) <= capacity:
            return [(region, offset) for offset in offsets]
    return None
