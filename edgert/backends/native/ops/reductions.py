"""Lowers the float32 pools, reductions and SOFTMAX, and ARG_MAX and ARG_MIN."""

from __future__ import annotations

import math

from edgert.backends.native.lowering import Call, Lowering, Target, row_count, window_params, window_refusal
from edgert.backends.native.ops.pooling import mean_extents
from edgert.backends.native.ops.vectors import ELEMENTS, FLOAT, float_range
from edgert.backends.native.records import read_records
from edgert.numerics.fixedpoint import BYTES
from planner.capabilities import Needs
from planner.graph import Node
from planner.ops import facts_of
from planner.ops.pooling import is_global
from planner.ops.window import window_of

C = read_records("reductions.h")

_DEEPEST_SEARCH = 2**C.INDEX_BITS
_WORK = 4  # for each value read
_SOFTMAX_WORK = 24


def _reduction(node: Node) -> bytes:
    is_maximum, divides = node.kind in ("MAX_POOL_2D", "REDUCE_MAX"), node.kind in ("AVERAGE_POOL_2D", "MEAN")
    return C.float_reduction(is_maximum=is_maximum, divides=divides, range=float_range(node))


def _reduce_params(node: Node, groups: int, pixels: int, channels: int) -> bytes:
    return C.float_reduce_params(reduction=_reduction(node), groups=groups, pixels=pixels, channels=channels)


def _accumulates(node: Node) -> bool:
    rule = facts_of(node.kind).rows(node)
    return rule is not None and rule.accumulates


def _needs(node: Node, rows: int) -> Needs:
    return Needs(carry=node.output.nbytes if _accumulates(node) else 0)


def _lower_accumulating(node: Node) -> list[Call]:
    channels = node.output.size
    pixels = node.input(0).size // (row_count(node) * channels)
    return [Call("float_reduce", _reduce_params(node, 0, pixels, channels))]


def _pool_refusal(node: Node) -> str | None:
    if any(option in node.options for option in ("explicit_padding", "input_layout", "output_layout")):
        return "it takes no folded padding or layout"
    window = window_of(node)
    if window.y.kernel > C.MAX_WINDOW_ROWS and not is_global(window):
        return f"its window is more than {C.MAX_WINDOW_ROWS} rows tall"
    return window_refusal(window)


def _lower_pool(node: Node, target: Target) -> list[Call]:
    if _accumulates(node):
        return _lower_accumulating(node)
    window = window_of(node)
    work = node.output.size * window.y.kernel * window.x.kernel * _WORK
    params = C.float_pool_params(reduction=_reduction(node), window=window_params(window))
    return [Call("float_pool", params, work=work)]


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
    return [Call("float_reduce", _reduce_params(node, *_extents_of_row(node)), work=node.input(0).size * _WORK)]


def _softmax_refusal(node: Node) -> str | None:
    return "its beta is not positive" if node.options["beta"] <= 0 else None


def _lower_softmax(node: Node, target: Target) -> list[Call]:
    shape = node.output.shape
    per_row = math.prod(shape[:-1]) // row_count(node)
    params = C.float_softmax_params(per_row=per_row, depth=shape[-1], beta=node.options["beta"])
    return [Call("float_softmax", params, work=node.output.size * _SOFTMAX_WORK)]


def _position_refusal(node: Node) -> str | None:
    too_deep = f"it searches more than {_DEEPEST_SEARCH} values"
    return _axes_refusal(node) or (too_deep if _extents_of_row(node)[1] > _DEEPEST_SEARCH else None)


def _lower_position(node: Node, target: Target) -> list[Call]:
    source = node.input(0)
    groups, depth, inner = _extents_of_row(node)
    params = C.position_params(
        groups=groups,
        depth=depth,
        inner=inner,
        type=ELEMENTS[source.type],
        is_minimum=node.kind == "ARG_MIN",
        index_bytes=node.output.dtype.itemsize,
    )
    return [Call("position", params, work=source.size * 2 * _WORK)]


LOWERINGS = (
    Lowering(("AVERAGE_POOL_2D", "MAX_POOL_2D"), FLOAT, _lower_pool, _pool_refusal, _needs),
    Lowering(("MEAN", "SUM", "REDUCE_MAX"), FLOAT, _lower_reduction, _axes_refusal, _needs),
    Lowering(("SOFTMAX",), FLOAT, _lower_softmax, _softmax_refusal),
    Lowering(("ARG_MAX", "ARG_MIN"), (*FLOAT, *BYTES), _lower_position, _position_refusal),
)
