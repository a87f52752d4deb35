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
    return first_fit(buffers, load_order(buffers))


def load_order(buffers: Sequence[Buffer]) -> list[int]:
    """The buffers by the fullest section of their lifetime, then by length, then by size."""
    keys = [(-peak, b.lower - b.upper, -b.size) for b, peak in zip(buffers, _peak_loads(buffers), strict=True)]
    return sorted(range(len(buffers)), key=keys.__getitem__)


def _peak_loads(buffers: Sequence[Buffer]) -> list[int]:
    """The load of the fullest section in each lifetime."""
    # maxima[level][section] covers 2**level sections, so two entries cover any lifetime.
    maxima = [section_loads(buffers)]
    peaks = []
    for buffer in buffers:
        level = (buffer.upper - buffer.lower).bit_length() - 1
        while len(maxima) <= level:
            maxima.append(list(map(max, maxima[-1], maxima[-1][1 << (len(maxima) - 1) :])))
        peaks.append(max(maxima[level][buffer.lower], maxima[level][buffer.upper - (1 << level)]))
    return peaks


# In the order that they are tried: the first reaches the lower bound most often on neural networks.
STRATEGIES: dict[str, Callable[[Sequence[Buffer]], list[int]]] = {
    "load": by_load,
    "size": by_size,
    "length": by_length,
}
