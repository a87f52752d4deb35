"""Lowers the float32 pools, reductions and SOFTMAX, and ARG_MAX and ARG_MIN."""

from __future__ import annotations

import math

from edgert.backends.native.lowering import Call, Lowering, Target, row_count, window_params, window_refusal
from edgert.backends.native.pooling import mean_extents
from edgert.backends.native.vectors import ELEMENTS, FLOAT, MOST_LINES, float_bits, float_range
from edgert.numerics.fixedpoint import BYTES
from planner.capabilities import Needs
from planner.graph import Node
from planner.ops import facts_of
from planner.ops.pooling import is_global
from planner.ops.window import window_of

_DEEPEST_SEARCH = 2**22
_WORK = 4  # for each value read
_SOFTMAX_WORK = 24


def _reduction(node: Node) -> tuple[int, ...]:
    """The C `reduction`."""
    return (node.kind in ("MAX_POOL_2D", "REDUCE_MAX"), node.kind in ("AVERAGE_POOL_2D", "MEAN"), *float_range(node))


def _accumulates(node: Node) -> bool:
    rule = facts_of(node.kind).rows(node)
    return rule is not None and rule.accumulates


def _needs(node: Node, rows: int) -> Needs:
    return Needs(carry=node.output.nbytes if _accumulates(node) else 0)


def _lower_accumulating(node: Node) -> list[Call]:
    channels = node.output.size
    return [Call("float_reduce", (*_reduction(node), 0, node.input(0).size // (row_count(node) * channels), channels))]


def _pool_refusal(node: Node) -> str | None:
    if any(option in node.options for option in ("explicit_padding", "input_layout", "output_layout")):
        return "it takes no folded padding or layout"
    window = window_of(node)
    if window.y.kernel > MOST_LINES and not is_global(window):
        return f"its window is more than {MOST_LINES} rows tall"
    return window_refusal(window)


def _lower_pool(node: Node, target: Target) -> list[Call]:
    if _accumulates(node):
        return _lower_accumulating(node)
    window = window_of(node)
    work = node.output.size * window.y.kernel * window.x.kernel * _WORK
    return [Call("float_pool", (*_reduction(node), *window_params(window)), work=work)]


def _axes_refusal(node: Node) -> str | None:
    if node.input(1).data is None:
        return "its axes are not constant"
    if not node.input(0).size:
        return "it has an empty tensor"
    return None if mean_extents(node) else "it reduces only neighbouring axes"


def _extents_of_row(node: Node) -> tuple[int, int, int]:
    extents = mean_extents(node)
    assert extents is not None
    return extents[0] // row_count(node), extents[1], extents[2]


def _lower_reduction(node: Node, target: Target) -> list[Call]:
    if _accumulates(node):
        return _lower_accumulating(node)
    return [Call("float_reduce", (*_reduction(node), *_extents_of_row(node)), work=node.input(0).size * _WORK)]


def _softmax_refusal(node: Node) -> str | None:
    return "its beta is not positive" if node.options["beta"] <= 0 else None


def _lower_softmax(node: Node, target: Target) -> list[Call]:
    shape = node.output.shape
    params = (math.prod(shape[:-1]) // row_count(node), shape[-1], *float_bits(node.options["beta"]))
    return [Call("float_softmax", params, work=node.output.size * _SOFTMAX_WORK)]


def _position_refusal(node: Node) -> str | None:
    too_deep = f"it searches more than {_DEEPEST_SEARCH} values"
    return _axes_refusal(node) or (too_deep if _extents_of_row(node)[1] > _DEEPEST_SEARCH else None)


def _lower_position(node: Node, target: Target) -> list[Call]:
    source = node.input(0)
    params = (*_extents_of_row(node), ELEMENTS.index(source.type), node.kind == "ARG_MIN", node.output.dtype.itemsize)
    return [Call("position", params, work=source.size * 2 * _WORK)]


LOWERINGS = (
    Lowering(("AVERAGE_POOL_2D", "MAX_POOL_2D"), FLOAT, _lower_pool, _pool_refusal, _needs),
    Lowering(("MEAN", "SUM", "REDUCE_MAX"), FLOAT, _lower_reduction, _axes_refusal, _needs),
    Lowering(("SOFTMAX",), FLOAT, _lower_softmax, _softmax_refusal),
    Lowering(("ARG_MAX", "ARG_MIN"), (*FLOAT, *BYTES), _lower_position, _position_refusal),
)
