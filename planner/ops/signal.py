"""Facts of the Fourier transform and of the operators that take complex values apart."""

from __future__ import annotations

from planner.graph import Node, NotConstant, Shape
from planner.ops.facts import Facts, RowRule, define, first_input_rows, local_rows
from planner.ops.parameters import require_counts

_PART_TYPES = {"complex64": "float32", "complex128": "float64"}


def fft_lengths(node: Node) -> tuple[int, int]:
    height, width = map(int, node.value(1))
    return height, width


def is_one_dimensional(node: Node) -> bool:
    """Whether an RFFT2D transforms each line by itself, which is how converters write a plain RFFT."""
    return node.input(0).shape[-2] == 1 and fft_lengths(node)[0] == 1


def _fft_shapes(node: Node) -> list[Shape]:
    require_counts(node, 2)
    signal, lengths = node.input(0), node.input(1)
    node.require(len(signal.shape) >= 2, f"needs an input of rank 2 or more, not {len(signal.shape)}")
    node.require(lengths.type == "int32" and lengths.shape == (2,), "needs its lengths as two int32 values")
    node.require(node.output.type == "complex64", f"writes complex64, not {node.output.type}")
    height, width = fft_lengths(node)
    node.require(
        height.bit_count() == width.bit_count() == 1 and min(height, width) > 0,
        f"has lengths {height} and {width}; each must be a power of two",
    )
    return [(*signal.shape[:-2], height, width // 2 + 1)]


def _fft_rows(node: Node) -> RowRule | None:
    rank = len(node.input(0).shape)
    try:
        return first_input_rows(node) if rank > 3 or (rank == 3 and is_one_dimensional(node)) else None
    except NotConstant:
        return None


def _part_shapes(node: Node) -> list[Shape]:
    require_counts(node, 1)
    source = node.input(0)
    node.require(
        _PART_TYPES.get(source.type) == node.output.type,
        f"turns {source.type} into {node.output.type}, not a complex type into its real one",
    )
    return [source.shape]


define("RFFT2D", facts=Facts(_fft_shapes, _fft_rows))
define("COMPLEX_ABS", "REAL", "IMAG", facts=Facts(_part_shapes, local_rows))
