"""The compiled module. Buffers are contiguous numpy arrays, and parameters are int32."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from planner.graph import Array, Shape

# A base's index or a constant's data; then offset, ring, row bytes, alignment, and whether it is written.
_Operand: TypeAlias = tuple[int | Array, int, int, int, int, bool]
# Kernel, parameters, operands, constants, rows, work per row, then scratch and carry as (offset, size).
_Operator: TypeAlias = tuple[
    str, Array, tuple[_Operand, ...], tuple[Array | None, ...], int, int, tuple[int, int], tuple[int, int]
]

def isas() -> tuple[str, ...]:
    """The instruction sets that this CPU runs, slowest first."""

def pack(kernel: str, isa: str, params: Array, sources: tuple[Array | None, ...], out: Array | None, /) -> int:
    """Returns the packed size, and fills `out` if given, which must be zeroed and aligned to 64."""

class Task:
    def __new__(
        cls, isa: str, operators: tuple[_Operator, ...], steps: Array, bases: list[Array], threads: int, part: int, /
    ) -> Task:
        """A step is four int32: first operator, count of operators, start row, stop row.

        `part` is the least work that is worth a thread.
        """

    def run(self, first: int, stop: int, times: Array = ..., /) -> None:
        """`times` is int64, and gets the clock before each step and after the last.

        An index out of range raises IndexError(step, index, extent).
        """

    def expect(self, arrays: tuple[tuple[str, int, Shape], ...], inputs: int, /) -> None:
        """Gives `direct` the kind, element size and shape of the graph's inputs, then of its outputs."""

    def direct(self, inputs: Sequence[Any], outputs: Sequence[Array], /) -> bool: ...
