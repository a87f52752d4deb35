"""The scaling of sums, on the reference model, against TFLite's two roundings."""

import numpy as np
import pytest

from edgert.backends.tosa import tools
from edgert.backends.tosa.graph import Builder, Sliding
from edgert.backends.tosa.integers import requantized, scaled
from edgert.numerics.fixedpoint import multiply_quantized
from planner.errors import UnsupportedError
from tests.support.models import tensor

MANTISSAS = np.array([0, 2**30, 2**30 + 1, 3 * 2**29, 1518500250, 2**31 - 1, 12345])


def hard_sums(shift, bound):
    """The extremes, and the neighbours of each rounding's ties for the plainest mantissas."""
    step = 2 ** max(-shift, 0)
    ties = [odd * step + near for odd in range(-9, 10) for near in range(-3, 4)]
    random = np.random.default_rng(shift + 31).integers(-bound, bound, 200, endpoint=True)
    return np.clip(np.array([*ties, *random, -bound, bound]), -bound, min(bound, 2**31 - 1))


def evaluated(function, sums, channels, dtype):
    builder = Builder()
    graph = builder.finish([function(builder, builder.constant(np.tile(sums[:, None], channels), "int32"))])
    (result,) = tools.run(tools.serialize(graph), [])
    return result.view(dtype).reshape(len(sums), channels), {operation.kind for operation in graph.operations}


@pytest.mark.parametrize("shift", range(-31, 31))
def test_scaling_is_exact_for_every_shift(shift):
    multiplier = MANTISSAS, np.full(len(MANTISSAS), shift)
    for bound in (2**31, max(2 ** (30 - max(shift, 0)) - 1, 1)):
        sums = hard_sums(shift, bound)
        found, kinds = evaluated(lambda b, x, n=bound: scaled(b, x, multiplier, n), sums, len(MANTISSAS), np.int32)
        np.testing.assert_array_equal(found, multiply_quantized(sums[:, None], *multiplier))
        assert ("RESCALE" in kinds) == (shift < 0 or bound < 2 ** (30 - shift))


@pytest.mark.parametrize(("type", "zero_point", "limits"), [("int8", -7, (-100, 127)), ("uint8", 200, (0, 250))])
@pytest.mark.parametrize("mantissa", MANTISSAS)
def test_channels_that_shift_both_ways(type, zero_point, limits, mantissa):
    shifts = np.arange(-31, 31)
    multiplier = np.full(len(shifts), mantissa), shifts
    sums = np.concatenate([hard_sums(shift, 2**31) for shift in (-31, -8, -1, 0)])
    output = tensor((), type, 1.0, zero_point)
    found, _ = evaluated(lambda b, x: requantized(b, x, multiplier, 2**31, output, limits), sums, len(shifts), np.int8)
    expected = np.clip(multiply_quantized(sums[:, None], *multiplier) + zero_point, *limits)
    np.testing.assert_array_equal(found.astype(int) + 128 * (type == "uint8"), expected)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda b, x: b.reshape(x, (5,)),
        lambda b, x: b.slice(x, 1, 2, 9),
        lambda b, x: b.binary("ADD", x, 1),
        lambda b, x: b.binary("BITWISE_XOR", x, [1, 2]),
        lambda b, x: b.binary("BITWISE_XOR", x, 200),
        lambda b, x: b.concat([x, b.input((1, 4, 3, 3))], 1),
        lambda b, x: b.clamp(x, 5, 4),
        lambda b, x: b.input((1,) * 7),
        lambda b, x: b.pool("MAX_POOL2D", x, Sliding((3, 3), (2, 2), (1, 1), (0, 0, 0, 0)), 0),
        lambda b, x: b.pool("AVG_POOL2D", x, Sliding((1, 1), (1, 1), (1, 1), (1, 0, 0, 0)), 0),
        lambda b, x: b.rescale(b.cast(x, "int32"), np.array([1]), np.array([1]), "int8", 0),
    ],
)
def test_the_builder_stops_an_invalid_graph(mistake):
    builder = Builder()
    with pytest.raises(UnsupportedError, match="not be a valid TOSA graph"):
        mistake(builder, builder.input((1, 4, 4, 3)))
