"""Places buffers in one arena."""

from collections.abc import Sequence

from planner.placement.buffers import Buffer, check_buffers, height, in_sections, lower_bound, takes_room
from planner.placement.greedy import STRATEGIES

DEFAULT_STEPS = 2000


def place(buffers: Sequence[Buffer], *, target: int | None = None, steps: int = DEFAULT_STEPS) -> list[int]:
    """An aligned offset for each buffer, such that buffers alive together share no byte."""
    check_buffers(buffers)
    offsets = [0] * len(buffers)
    indices = [index for index, buffer in enumerate(buffers) if takes_room(buffer)]
    if not indices:
        return offsets
    problem = in_sections([buffers[index] for index in indices])
    goal = max(target or 0, lower_bound(problem))
    best: list[int] = []
    for strategy in STRATEGIES.values():
        found = strategy(problem)
        if not best or height(problem, found) < height(problem, best):
            best = found
        if height(problem, best) <= goal:
            break
    for index, offset in zip(indices, best, strict=True):
        offsets[index] = offset
    return offsets
