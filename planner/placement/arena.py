"""Places buffers in one arena: greedy strategies first, then a search if they fall short."""

from collections.abc import Sequence
from math import gcd, lcm

from planner.placement.buffers import Buffer, align, check_buffers, height, in_sections, section_loads, takes_room
from planner.placement.greedy import STRATEGIES, first_fit

DEFAULT_STEPS = 1500

# The search keeps a table of 64-bit sums with an entry for each pair of sections.
_MOST_SECTIONS = 2048
_MOST_UNITS = 1 << 58


def place(buffers: Sequence[Buffer], *, target: int | None = None, steps: int = DEFAULT_STEPS) -> list[int]:
    """An aligned offset for each buffer, such that buffers that are alive together share no byte.

    The work ends once the arena is no larger than `target`, or than the lower bound with each size rounded up to its
    alignment. Otherwise the search ends after `steps` steps with the smallest arena found, which may miss the target.
    The same arguments give the same offsets on every machine.
    """
    check_buffers(buffers)
    offsets = [0] * len(buffers)
    indices = [index for index, buffer in enumerate(buffers) if takes_room(buffer)]
    if not indices:
        return offsets
    problem = in_sections([buffers[index] for index in indices])
    padded = [Buffer(align(b.size, b.alignment), b.lower, b.upper) for b in problem]
    goal = max(target or 0, *section_loads(padded))
    best = _greedy(problem, goal)
    if height(problem, best) > goal:
        best = _improve(problem, best, goal, steps)
    for index, offset in zip(indices, best, strict=True):
        offsets[index] = offset
    return offsets


def _greedy(buffers: Sequence[Buffer], goal: int) -> list[int]:
    tried = []
    for strategy in STRATEGIES.values():
        tried.append(strategy(buffers))
        if height(buffers, tried[-1]) <= goal:
            break
    return min(tried, key=lambda offsets: height(buffers, offsets))


def _improve(buffers: Sequence[Buffer], offsets: list[int], goal: int, steps: int) -> list[int]:
    """Searches in units that satisfy every alignment, and then closes the gaps that this leaves."""
    if steps < len(buffers):
        return offsets
    alignment = lcm(*(buffer.alignment for buffer in buffers))
    unit = gcd(*(align(buffer.size, alignment) for buffer in buffers))
    scaled = [Buffer(align(b.size, alignment) // unit, b.lower, b.upper) for b in buffers]
    loads = section_loads(scaled)
    if len(loads) > _MOST_SECTIONS or sum(buffer.size for buffer in scaled) > _MOST_UNITS:
        return offsets

    from planner.placement.search import search

    to_beat = align(height(buffers, offsets), unit) // unit
    found = search(scaled, max(goal // unit, *loads), to_beat, steps)
    if found is None:
        return offsets
    return first_fit(buffers, sorted(range(len(buffers)), key=found.__getitem__))
