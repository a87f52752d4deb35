"""Strategies that place each buffer once and never go back; their buffers count time in sections."""

from collections.abc import Callable, Iterable, Sequence

from planner.placement.buffers import Buffer, section_loads
from planner.placement.occupancy import Occupancy


def first_fit(buffers: Sequence[Buffer], order: Iterable[int]) -> list[int]:
    """Gives each buffer, in this order, the lowest offset that is free."""
    occupancy = Occupancy(buffers)
    offsets = [0] * len(buffers)
    for index in order:
        offsets[index] = occupancy.lowest(buffers[index])
        occupancy.add(buffers[index], offsets[index])
    return offsets


def by_size(buffers: Sequence[Buffer]) -> list[int]:
    """The largest first."""
    return first_fit(buffers, sorted(range(len(buffers)), key=lambda i: (-buffers[i].size, buffers[i].lower)))


def by_length(buffers: Sequence[Buffer]) -> list[int]:
    """The longest-lived first, so that short-lived buffers find their room in one piece."""
    keys = [(buffer.lower - buffer.upper, -buffer.size) for buffer in buffers]
    return first_fit(buffers, sorted(range(len(buffers)), key=keys.__getitem__))


def by_load(buffers: Sequence[Buffer]) -> list[int]:
    """Those of the fullest section first."""
    loads = section_loads(buffers)
    keys = [(-max(loads[b.lower : b.upper]), b.lower - b.upper, -b.size) for b in buffers]
    return first_fit(buffers, sorted(range(len(buffers)), key=keys.__getitem__))


STRATEGIES: dict[str, Callable[[Sequence[Buffer]], list[int]]] = {
    "length": by_length,
    "size": by_size,
    "load": by_load,
}
