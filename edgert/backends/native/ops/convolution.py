"""Lowers the 8-bit convolutions and FULLY_CONNECTED."""

from __future__ import annotations

import math

import numpy as np

from edgert.backends.native.lowering import (
    Call,
    Lowering,
    Target,
    quantization_params,
    row_count,
    window_params,
    window_refusal,
)
from edgert.backends.native.records import read_records
from edgert.numerics.fixedpoint import BYTES
from edgert.numerics.requantize import requantization, weight_zero_point
from planner.capabilities import Needs
from planner.graph import Array, Node, Tensor
from planner.ops.memo import per_node
from planner.ops.window import Axis, Window, channels_first, window_of
from planner.values import NamedTuple, replace

C = read_records("convolution.h")

_POINTWISE, _LINES, _WINDOWS = C.GATHER_POINTWISE, C.GATHER_LINES, C.GATHER_WINDOWS
_LABELS = {_POINTWISE: "conv_pointwise", _LINES: "conv_lines", _WINDOWS: "conv_windows"}
_MOST_TERMS = 2**15  # of 255 * 255 each, which stay within 32 bits
_DEPTHWISE_WORK = 2  # a tap costs about this many dense multiply-accumulates
_REQUANTIZATION_WORK = 8

# A patch is sized for the widest form, int16.
_ELEMENT_BYTES = 2
_TILE_PIXELS = 6
_ROW_BYTES = {_POINTWISE: 2048, _LINES: 4096, _WINDOWS: 2048}  # what a step asks for each of its rows
_CACHED_BYTES = 16 * 1024  # a larger patch would push the weights out of the first cache
_MOST_BYTES = 24 * 1024


class _Dense(NamedTuple):
    """An operator as a convolution whose every output channel reads all the input channels of its group."""

    window: Window
    channels: int
    groups: int
    gathering: int

    @property
    def depth(self) -> int:
        return self.window.x.kernel * self.window.channels // self.groups

    def patch_bytes(self, rows: int, columns: int) -> int:
        _, y, x, channels = self.window
        if self.gathering != _LINES:
            return rows * columns * y.kernel * self.depth * _ELEMENT_BYTES
        step = min(y.stride, y.kernel) if y.dilation == 1 else y.kernel
        return ((rows - 1) * step + y.kernel) * ((columns - 1) * x.stride + x.kernel) * channels * _ELEMENT_BYTES


def _plain_axis(size: int) -> Axis:
    return Axis(size, size, 1, 1, 1, 0)


def _is_depthwise(node: Node) -> bool:
    """With one input channel, a depthwise convolution is a plain one."""
    if node.kind != "DEPTHWISE_CONV_2D":
        return False
    return node.input(0).shape[1 if channels_first(node, "input_layout") else 3] > 1


@per_node
def _dense_of(node: Node) -> _Dense:
    weights, channels = node.input(1), node.output.shape[-1]
    if node.kind == "FULLY_CONNECTED":
        rows = row_count(node)
        vectors = node.output.size // max(channels * rows, 1)
        return _Dense(Window(1, _plain_axis(rows), _plain_axis(vectors), weights.shape[1]), channels, 1, _POINTWISE)
    window = _, y, x, _ = window_of(node)
    groups = window.channels // weights.shape[3] if node.kind == "CONV_2D" else 1
    if groups > 1 or (x.dilation > 1 and x.kernel > 1) or x.stride > 2 * x.kernel:
        return _Dense(window, channels, groups, _WINDOWS)
    is_pointwise = (y, x) == (_plain_axis(y.size), _plain_axis(x.size)) and not channels_first(node, "input_layout")
    return _Dense(window, channels, 1, _POINTWISE if is_pointwise else _LINES)


def _refusal(node: Node) -> str | None:
    source, weights, bias = node.input(0), node.input(1), node.optional(2)
    if weights.data is None or (bias is not None and bias.data is None):
        return "its weights or its bias are not constant"
    if node.output.type != source.type:
        return f"it does not turn {source.type} into {node.output.type}"
    if not weights.size:
        return "it has no weights"
    if channels_first(node, "output_layout"):
        return "it writes only channels last"
    if weights.size // node.output.shape[-1] > _MOST_TERMS:
        return f"a sum of more than {_MOST_TERMS} products could overflow"
    if node.kind == "FULLY_CONNECTED":
        return None if node.options.get("weights_format", "DEFAULT") == "DEFAULT" else "its weights are shuffled"
    window = window_of(node)
    if _is_depthwise(node) and channels_first(node, "input_layout"):
        return "it reads only channels last"
    if _is_depthwise(node) and window.y.kernel > C.MAX_WINDOW_ROWS:
        return f"its window is more than {C.MAX_WINDOW_ROWS} rows tall"
    return window_refusal(window)


def _needs(node: Node, rows: int) -> Needs:
    if _is_depthwise(node):
        return Needs()
    dense = _dense_of(node)
    rows, columns = max(rows, 1), max(dense.window.x.out_size, 1)
    for_each_row = max(_ROW_BYTES[dense.gathering], dense.patch_bytes(1, _TILE_PIXELS))
    ceiling = min(max(_CACHED_BYTES, dense.patch_bytes(1, 2 * _TILE_PIXELS)), _MOST_BYTES)
    size = min(dense.patch_bytes(rows, columns), rows * for_each_row, ceiling)
    return Needs(max(size, dense.patch_bytes(1, 1)) + C.PATCH_SLACK)


def _arithmetic(node: Node, rounding: str) -> tuple[bytes, tuple[Array | None, ...]]:
    """An `ert_quantization`, and a filter's arrays from its bias on."""
    mantissa, shift, low, high, real, _ = requantization(node, rounding)
    bias = np.zeros(len(mantissa), np.int32) if node.optional(2) is None else node.value(2)
    quantization = quantization_params(node.output, low, high, node.input(0).zero_point, weight_zero_point(node))
    return quantization, (bias, mantissa.astype(np.int32), shift.astype(np.int32), real)


def _channels_outermost(weights: Tensor) -> Tensor:
    """A depthwise filter over one input channel, as the filter of a plain convolution."""
    assert weights.data is not None
    data = weights.data.transpose(3, 1, 2, 0)
    return replace(weights, shape=data.shape, data=data, origin=weights.origin and (weights.origin, "transposed"))


def _lower_dense(node: Node, target: Target) -> Call:
    dense = _dense_of(node)
    quantization, arrays = _arithmetic(node, target.rounding)
    weights = _channels_outermost(node.input(1)) if node.kind == "DEPTHWISE_CONV_2D" else node.input(1)
    segments = dense.window.y.kernel
    shape = C.filter_params(
        channels=dense.channels, groups=dense.groups, segments=segments, depth=dense.depth, quantization=quantization
    )
    params = C.conv_params(
        filter=shape,
        window=window_params(dense.window),
        gathering=dense.gathering,
        channels_first=channels_first(node, "input_layout"),
    )
    work = node.output.size * (segments * dense.depth + _REQUANTIZATION_WORK)
    packed = target.packed("conv", shape, weights, *arrays)
    return Call("conv", params, constants=(packed,), work=work, label=_LABELS[dense.gathering])


def _lower_depthwise(node: Node, target: Target) -> Call:
    window, weights = window_of(node), node.input(1)
    quantization, arrays = _arithmetic(node, target.rounding)
    y, x = (axis._replace(size=0, out_size=0, before=0) for axis in (window.y, window.x))
    any_size, params = (
        C.depthwise_params(channels=weights.shape[3], quantization=quantization, window=window_params(each))
        for each in (window._replace(y=y, x=x), window)
    )
    packed = target.packed("depthwise", any_size, weights, *arrays)
    work = node.output.size * (math.prod(weights.shape[1:3]) * _DEPTHWISE_WORK + _REQUANTIZATION_WORK)
    return Call("depthwise", params, constants=(packed,), work=work)


def _lower(node: Node, target: Target) -> list[Call]:
    return [_lower_depthwise(node, target) if _is_depthwise(node) else _lower_dense(node, target)]


LOWERINGS = (Lowering(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), BYTES, _lower, _refusal, _needs),)
