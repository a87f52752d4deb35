"""Scales of zero, which converters write for tensors that stayed zero during calibration."""

from dataclasses import replace

import numpy as np
import pytest

import edgert
from planner.tflite import read_model, write_model
from tests.ops import test_recurrent
from tests.ops.elementwise_cases import binary_case, normalization_case, quantize_case, reduction_case, unary_case
from tests.ops.test_convolution import UNIT_STRIDES
from tests.support.compare import assert_agrees, compare, references
from tests.support.environment import model_path
from tests.support.models import constant, single, tensor

OUTPUT = -1
LEVELS = np.arange(-128, 128).astype(np.int8)


def zeroed(content, *positions):
    """The model with a first scale of zero for these inputs of its operator, or for its `OUTPUT`."""
    model = read_model(content)
    graph = model.graphs[0]
    tensors, operands = list(graph.tensors), (*graph.operators[0].inputs, graph.operators[0].outputs[0])
    for index in (operands[position] for position in positions):
        quantization = tensors[index].quantization
        scales = np.append(np.float32(0), quantization.scales[1:])
        tensors[index] = replace(tensors[index], quantization=quantization._replace(scales=scales))
    (op,) = graph.operators
    if op.kind == "MUL":  # the peers refuse to work out a clamp at that scale
        op = replace(op, options={"fused_activation_function": "NONE"})
    return write_model(replace(model, graphs=(replace(graph, tensors=tuple(tensors), operators=(op,)),)))


def layer(kind, type="int8", scales=(0.01, 0.02, 0.03)):
    shape = {"CONV_2D": (3, 2, 2, 3), "DEPTHWISE_CONV_2D": (1, 2, 2, 3), "FULLY_CONNECTED": (3, 3)}[kind]
    values = np.random.default_rng(0).integers(-127, 128, shape)
    weights = constant(values, "int8", scales, axis=3 if kind == "DEPTHWISE_CONV_2D" else 0)
    source, output = tensor((1, 4, 4, 3), type, 0.05), tensor((), type, 0.2, 7 * (type == "int8"))
    if kind == "FULLY_CONNECTED":
        return single(kind, [source, weights], output)
    bias = constant([0] * 3, "int32" if type == "int8" else "int64", 1)
    options = UNIT_STRIDES | ({"depth_multiplier": 1} if kind == "DEPTHWISE_CONV_2D" else {})
    return single(kind, [source, weights, bias], output, **options)


def test_a_converted_gru_whose_first_state_has_no_range():
    compare(model_path("keras/gru_unrolled_16x8").read_bytes())


@pytest.mark.parametrize("position", [0, OUTPUT])
@pytest.mark.parametrize(
    ("make", "key"),
    [
        *((binary_case, (kind, type)) for kind in ("MUL", "PRELU") for type in ("int8", "uint8")),
        *((unary_case, (kind, type)) for kind in ("RELU", "LEAKY_RELU", "ABS") for type in ("int8", "int16")),
        *((reduction_case, (kind, type)) for kind in ("MEAN", "REDUCE_PROD") for type in ("int8", "int16")),
        (unary_case, ("HARD_SWISH", "uint8")),
        (reduction_case, ("SUM", "uint8")),
        (quantize_case, ("int16", "int8")),
        (quantize_case, ("int8", "uint8")),
    ],
)
def test_operators_with_a_multiplier(make, key, position):
    for seed in range(2):
        model, inputs = make(*key, seed)
        model = zeroed(model, position)
        for rounding, ((expected,),) in references(model, [inputs]).items():
            for backend in ("auto", "numpy"):
                assert_agrees(edgert.Runner(model, rounding=rounding, backend=backend).run(*inputs)[0], expected)


@pytest.mark.parametrize(
    ("make", "key", "positions"),
    [
        *((binary_case, ("MUL", "int16"), positions) for positions in ([0], [1], [0, 1])),
        *((unary_case, (kind, "int8"), [0]) for kind in ("LOGISTIC", "TANH", "EXP", "GELU", "RELU6")),
        (unary_case, ("LOGISTIC", "int16"), [0]),
        (normalization_case, ("SOFTMAX", "int16"), [0]),
    ],
)
def test_other_operators_that_read_such_a_tensor(make, key, positions):
    model, inputs = make(*key, 1)
    compare(zeroed(model, *positions), inputs)


@pytest.mark.parametrize("type", ["int8", "int16"])
@pytest.mark.parametrize("position", [0, 1], ids=["input", "one channel"])
@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
def test_layers(kind, position, type):
    compare(zeroed(layer(kind, type), position))


@pytest.mark.parametrize("position", [0, 2, 6])
def test_an_integer_lstm(position):
    compare(zeroed(test_recurrent.integer_lstm_case(1), position))


@pytest.mark.parametrize("position", [0, 1, 2])
def test_an_integer_svdf(position):
    compare(zeroed(test_recurrent.integer_svdf_case(1), position))


@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
def test_a_layer_whose_output_has_no_range_gives_its_zero_point(kind):
    (output,) = edgert.Runner(zeroed(layer(kind), OUTPUT)).run(np.full((1, 4, 4, 3), 90, np.int8))
    assert output.shape[-1] == 3
    assert set(output.flat) == {7}


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize(
    ("kind", "scale", "output", "expected"),
    [
        ("ADD", 0.5, tensor((), "int8", 0.5), LEVELS),
        ("ADD", 0, tensor((), "int8", 0.5, 3), np.full(256, 3)),
        ("GREATER", 0.5, tensor((), "bool"), LEVELS > 0),
    ],
)
def test_where_the_peers_abort_the_operand_counts_as_zero(kind, scale, output, expected, backend):
    model = single(kind, [tensor((256,), "int8", scale), tensor((256,), "int8", 0, -128)], output)
    np.testing.assert_array_equal(edgert.Runner(model, backend=backend).run(LEVELS, LEVELS[::-1])[0], expected)


@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_softmax_of_zeros_is_flat(backend):
    model = single("SOFTMAX", [tensor((64, 4), "int8", 0)], tensor((), "int8", 1 / 256, -128), beta=1.0)
    assert set(edgert.Runner(model, backend=backend).run(LEVELS.reshape(64, 4))[0].flat) == {64 - 128}


@pytest.mark.parametrize(
    ("kind", "sources", "output", "what"),
    [
        ("ADD", [0.1, 0.1], 0, "its int8 output"),
        ("TANH", [0.1], 0, "its int8 output"),
        ("DIV", [0.1, 0], 0.1, "its input 1"),
        ("RSQRT", [0], 0.1, "its input 0"),
    ],
)
def test_dividing_by_the_scale_is_refused_with_a_remedy_that_is_not_about_shapes(kind, sources, output, what):
    inputs = [tensor((1, 4), "int8", scale, signature=(-1, 4)) for scale in sources]
    with pytest.raises(edgert.ModelError, match=f"scale of zero for {what}.*quantize the model again") as refused:
        edgert.Runner(single(kind, inputs, tensor((), "int8", output)))
    assert "shape" not in str(refused.value)
