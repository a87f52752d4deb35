"""Lowers the 8-bit pools and MEAN."""

from __future__ import annotations

import math

from edgert.backends.native.lowering import Call, Lowering, Target, quantization_params, window_params, window_refusal
from edgert.backends.native.records import read_records
from edgert.numerics.fixedpoint import BYTES, activation_range, flip_of, zero_point_refusal
from planner.capabilities import Needs
from planner.graph import Node
from planner.ops import facts_of
from planner.ops.pooling import is_global
from planner.ops.window import window_of

C = read_records("pooling.h")

_OPERATIONS = {"AVERAGE_POOL_2D": C.AVERAGE, "MAX_POOL_2D": C.MAXIMUM, "MEAN": C.MEAN}
_MOST_TERMS = 2**22  # bytes whose total stays well within 32 bits
_TOTAL_BYTES = 4
_WORK = 4  # for each value read


def _reduction_params(node: Node, offset: int = 0, mantissa: int = 0, shift: int = 0) -> bytes:
    quantization = quantization_params(node.output, *activation_range(node))
    operation = _OPERATIONS[node.kind]
    return C.reduction(operation=operation, quantization=quantization, offset=offset, mantissa=mantissa, shift=shift)


def _global(reduction: bytes, groups: int, pixels: int, channels: int) -> bytes:
    return C.global_pool_params(reduction=reduction, groups=groups, pixels=pixels, channels=channels)


def _pool_refusal(node: Node) -> str | None:
    if any(option in node.options for option in ("explicit_padding", "input_layout", "output_layout")):
        return "it takes no folded padding or layout"
    window = _, y, x, _ = window_of(node)
    if min(y.kernel, y.size) * min(x.kernel, x.size) > _MOST_TERMS:
        return f"its window covers more than {_MOST_TERMS} pixels"
    return window_refusal(window) or zero_point_refusal(node.output)


def _pool_needs(node: Node, rows: int) -> Needs:
    window = window_of(node)
    if is_global(window):
        return Needs(carry=_TOTAL_BYTES * window.channels)
    return Needs(0 if node.kind == "MAX_POOL_2D" else _TOTAL_BYTES * window.channels)


def _lower_pool(node: Node, target: Target) -> list[Call]:
    window = window_of(node)
    if is_global(window):
        return [Call("global_pool", _global(_reduction_params(node), 0, window.x.size, window.channels))]
    taps = min(window.y.kernel, window.y.size) * min(window.x.kernel, window.x.size)
    params = C.pool_params(reduction=_reduction_params(node), window=window_params(window))
    return [Call("pool", params, work=node.output.size * taps * _WORK)]


def mean_extents(node: Node) -> tuple[int, int, int] | None:
    """The input as (outer, reduced, inner), unless an axis that stays lies between two that are reduced."""
    from planner.ops.reduction import reduced_axes

    shape, axes = node.input(0).shape, reduced_axes(node)
    axes = tuple(axis for axis in axes if shape[axis] != 1) or axes[-1:]
    if not axes or any(shape[axis] != 1 for axis in range(axes[0], axes[-1]) if axis not in axes):
        return None
    first, stop = axes[0], axes[-1] + 1
    return math.prod(shape[:first]), math.prod(shape[first:stop]), math.prod(shape[stop:])


def _mean_refusal(node: Node) -> str | None:
    if node.input(1).data is None:
        return "its axes are not constant"
    if not (node.input(0).scale and node.output.scale):
        return "it takes only quantized integers"
    extents = mean_extents(node)
    if extents is None:
        return "it reduces only neighbouring axes"
    if extents[1] > _MOST_TERMS:
        return f"it averages more than {_MOST_TERMS} values"
    return zero_point_refusal(node.input(0), node.output)


def _mean_needs(node: Node, rows: int) -> Needs:
    extents, rule = mean_extents(node), facts_of(node.kind).rows(node)
    assert extents is not None
    size = _TOTAL_BYTES * extents[2]
    return Needs(carry=size) if rule and rule.accumulates else Needs(size)


def _lower_mean(node: Node, target: Target) -> list[Call]:
    from edgert.numerics.scaling import mean_scaling

    source, extents, rule = node.input(0), mean_extents(node), facts_of(node.kind).rows(node)
    assert extents is not None
    outer, count, inner = extents
    offset, multiplier = mean_scaling(node, target.rounding)
    # C totals int8 values, which for uint8 are each 128 below the stored ones.
    reduction = _reduction_params(node, offset + flip_of(source) * count, *multiplier)
    if rule and rule.accumulates:
        return [Call("global_pool", _global(reduction, 0, count // rule.count, inner), label="mean")]
    groups = outer // rule.count if rule else outer
    return [Call("global_pool", _global(reduction, groups, count, inner), work=source.size * _WORK, label="mean")]


LOWERINGS = (
    Lowering(("AVERAGE_POOL_2D", "MAX_POOL_2D"), BYTES, _lower_pool, _pool_refusal, _pool_needs),
    Lowering(("MEAN",), BYTES, _lower_mean, _mean_refusal, _mean_needs),
)
