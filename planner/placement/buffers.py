"""What placement sees of a plan: buffers, the bytes that they keep alive, and the arena that offsets need."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from planner.errors import InputError
from planner.values import NamedTuple


class Buffer(NamedTuple):
    """`size` bytes alive during the steps [lower, upper), of which a run reads and writes `traffic` bytes."""

    size: int
    lower: int
    upper: int
    alignment: int = 1
    traffic: int = 0


def check_buffers(buffers: Sequence[Buffer]) -> None:
    """Raises InputError for the first buffer that makes no sense."""
    for index, buffer in enumerate(buffers):
        if buffer.size < 0 or buffer.upper < buffer.lower or buffer.alignment < 1:
            raise InputError(f"buffer {index} is {buffer}: give it size >= 0, lower <= upper and alignment >= 1")


def takes_room(buffer: Buffer) -> bool:
    """Whether the buffer can collide with another."""
    return buffer.size > 0 and buffer.lower < buffer.upper


def lower_bound(buffers: Sequence[Buffer]) -> int:
    """The most bytes alive at once."""
    changes: dict[int, int] = {}
    for buffer in buffers:
        changes[buffer.lower] = changes.get(buffer.lower, 0) + buffer.size
        changes[buffer.upper] = changes.get(buffer.upper, 0) - buffer.size
    return max(accumulate(changes[step] for step in sorted(changes)), default=0)


def height(buffers: Sequence[Buffer], offsets: Sequence[int]) -> int:
    """The bytes that an arena needs for these offsets."""
    return max((offset + buffer.size for buffer, offset in zip(buffers, offsets, strict=True)), default=0)


def in_sections(buffers: Sequence[Buffer]) -> list[Buffer]:
    """The same buffers, all taking room, with time counted in sections: the largest sets that are alive together.

    Two buffers share a section exactly if they share a step.
    """
    lowers = {buffer.lower for buffer in buffers}
    uppers = {buffer.upper for buffer in buffers}
    sections: dict[int, int] = {}
    count, growing = 0, False
    for step in sorted(lowers | uppers):
        if growing and step in uppers:
            count, growing = count + 1, False
        sections[step] = count
        growing = growing or step in lowers
    return [Buffer(b.size, sections[b.lower], sections[b.upper], b.alignment, b.traffic) for b in buffers]


def section_loads(buffers: Sequence[Buffer]) -> list[int]:
    """The bytes alive in each section, for buffers that count time in sections."""
    changes = [0] * (max(buffer.upper for buffer in buffers) + 1)
    for buffer in buffers:
        changes[buffer.lower] += buffer.size
        changes[buffer.upper] -= buffer.size
    return list(accumulate(changes[:-1]))
