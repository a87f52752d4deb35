"""Activation functions."""

from __future__ import annotations

import math

import numpy as np

from edgert.backends.numpy.elementwise.bodies import (
    Body,
    direct,
    elementwise,
    quantized,
    real_function,
    table_needs,
    type_range,
    widened,
)
from edgert.backends.numpy.kernel import FLOAT, QUANTIZED
from edgert.numerics.fixedpoint import round_half_away, rounding_shift
from edgert.numerics.scaling import Multiplier, exact_log2, prelu_scaling, ratio
from edgert.numerics.transcendental import tabulated_sigmoid, tabulated_tanh
from planner.graph import Array, Node

_TYPES = (*FLOAT, *QUANTIZED)
_CLAMPS = {"RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}

_exp = widened(np.exp)
_tanh = widened(np.tanh)


@elementwise(*_CLAMPS, types=_TYPES, needs=table_needs)
def _relu(node: Node, rounding: str) -> Body:
    target = node.output
    bounds = np.array(_CLAMPS[node.kind], np.float32)
    low, high = bounds

    def clamp(out: Array, scratch: Array, x: Array) -> None:
        np.maximum(x, low, out=out)
        if high < np.inf:
            np.minimum(out, high, out=out)

    if target.type == "float32":
        return clamp
    steps = round_half_away(np.clip(bounds / np.float32(target.scale), -(2.0**20), 2.0**20))
    lowest, highest = np.clip(steps + target.zero_point, *type_range(target))
    output = ratio([node.input(0).scale], [target.scale], rounding)
    return quantized(node, output.apply, (int(lowest), int(highest)))


@elementwise("LEAKY_RELU", types=_TYPES, needs=table_needs)
def _leaky_relu(node: Node, rounding: str) -> Body:
    alpha = node.options["alpha"]
    if node.output.type == "float32":
        return direct(lambda x: np.where(x > 0, x, x * np.float32(alpha)))
    source, target = node.input(0).scale, node.output.scale
    positive, negative = ratio([source], [target], rounding), ratio([source, alpha], [target], rounding)
    return quantized(node, lambda x: np.where(x >= 0, positive.apply(x), negative.apply(x)))


@elementwise("PRELU", types=_TYPES, needs=table_needs)
def _prelu(node: Node, rounding: str) -> Body:
    if node.output.type == "float32":
        # One of the two terms is always zero. This is several times faster than choosing.
        return direct(lambda x, alpha: np.maximum(x, 0) + np.minimum(x, 0) * alpha)
    positive, negative = prelu_scaling(node, rounding)
    return quantized(node, lambda x, alpha: np.where(x >= 0, positive.apply(x), negative.apply(x * alpha)))


@elementwise("ELU", types=(*FLOAT, "int8", "int16"), needs=table_needs)
def _elu(node: Node, rounding: str) -> Body:
    return real_function(node, widened(lambda x: np.where(x < 0, np.expm1(x), x)))


def _erfc(x: Array) -> Array:
    return np.fromiter(map(math.erfc, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def _gelu(x: Array) -> Array:
    return 0.5 * x * widened(_erfc)(x * np.float32(-math.sqrt(0.5)))


def _approximate_gelu(x: Array) -> Array:
    inner = np.float32(math.sqrt(2 / math.pi)) * (x + np.float32(0.044715) * x * x * x)
    return 0.5 * x * (1 + _tanh(inner))


@elementwise("GELU", types=(*_TYPES, "float16"), needs=table_needs)
def _either_gelu(node: Node, rounding: str) -> Body:
    return real_function(node, _approximate_gelu if node.options.get("approximate") else _gelu)


def _times16(a: Array, multiplier: Multiplier) -> Array:
    """Applies a multiplier's mantissa, cut to 16 bits."""
    return (a * min((multiplier.mantissa + 2**15) >> 16, 32767) + 2**14) >> 15


def _saturate16(values: Array) -> Array:
    return np.clip(values, -32768, 32767)


@elementwise("HARD_SWISH", types=(*FLOAT, "int8", "uint8"), needs=table_needs)
def _hard_swish(node: Node, rounding: str) -> Body:
    if node.output.type == "float32":
        return direct(lambda x: x * np.minimum(np.maximum(x + 3, 0), 6) / 6)
    fine = node.input(0).scale / 128
    # Here both peers divide in float32.
    output, gate = (ratio([fine], [scale], "tflite") for scale in (node.output.scale, 3 / 32768))

    def formula(x: Array) -> Array:
        x = x << 7
        # The ramp takes [-3, 3] to the whole 16-bit range, saturating outside it.
        if gate.shift > 0:
            ramp = _saturate16(_times16(_saturate16(x << (gate.shift - 1)), gate) << 1)
        else:
            ramp = rounding_shift(_times16(x, gate), -gate.shift)
        product = ((ramp + 2**15) >> 1) * _times16(x, output)
        truncated = np.sign(product) * (np.abs(product) >> 15)
        return rounding_shift(truncated << max(output.shift, 0), max(-output.shift, 0))

    return quantized(node, formula)


def _table_units(node: Node) -> tuple[int, int]:
    """The factor and the right shift that take 16-bit inputs to the sigmoid table's units of 1 / 12288."""
    scale = node.input(0).scale
    power = exact_log2(scale)
    if power == -12 or (power == -11 and node.kind == "TANH"):
        return 3 << (power + 12), 0
    factor, shift = min(scale * 12288, 2.0**31 - 1), 0
    while factor <= 32767 / 2 and shift <= 30:
        factor, shift = factor * 2, shift + 1
    return int(factor), shift


@elementwise("LOGISTIC", "TANH", types=(*_TYPES, "float16"), needs=table_needs)
def _squash(node: Node, rounding: str) -> Body:
    if node.output.type != "int16":
        return real_function(node, _tanh if node.kind == "TANH" else lambda x: 1 / (1 + _exp(-x)))
    function = tabulated_tanh if node.kind == "TANH" else tabulated_sigmoid
    factor, shift = _table_units(node)
    return quantized(node, lambda x: function((x * factor + (1 << shift >> 1)) >> shift))
