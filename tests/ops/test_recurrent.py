"""LSTM, RNN and SVDF against the peers, over several runs so that their state counts."""

from dataclasses import replace

import numpy as np
import pytest

from edgert.backends.numpy.recurrent.products import rescaler
from edgert.numerics.fixedpoint import multiply_quantized, quantize_multiplier
from planner.errors import ModelError
from planner.ops import facts_of
from planner.tflite import read_model, write_model
from tests.support.compare import assert_agrees, compare, load_in_micro, references, run_layers
from tests.support.environment import model_path
from tests.support.models import constant, random_array, random_inputs, single, tensor

# Without an activation, the peers' LSTMs read scratch that they have not written.
LSTM_ACTIVATIONS = ("TANH", "TANH", "RELU", "RELU6", "RELU_N1_TO_1")


def coin(rng):
    return bool(rng.random() < 0.5)


def weights(rng, shape, type):
    spread = 1 / np.sqrt(shape[-1])
    if type == "float32":
        return constant(rng.uniform(-spread, spread, shape), "float32")
    largest = 32767 if type == "int16" else 127
    values = rng.integers(-largest, largest, shape, endpoint=True)
    return constant(values, type, rng.uniform(0.5, 2) * spread / largest)


def bias(rng, size, integer):
    return constant(rng.integers(-9000, 9000, size), "int32", 1e-4) if integer else weights(rng, [size], "float32")


def int8(rng, shape, scale, **fields):
    return tensor(shape, "int8", scale * rng.uniform(0.7, 1.5), rng.integers(-30, 30), **fields)


def lstm_operands(rng, depth, cells, width, type, coupled, integer=False, diagonal=False):
    """The 17 weights of one direction. It has a projection if `width` is given."""

    def gates(make, count=4):
        return [None if coupled and gate == 0 else make() for gate in range(count)]

    operands = gates(lambda: weights(rng, [cells, depth], type))
    operands += gates(lambda: weights(rng, *(([cells], "float32") if diagonal else ([cells, width or cells], type))))
    operands += gates(lambda: weights(rng, [cells], "int16" if integer else type), 3) if coin(rng) else [None] * 3
    operands += gates(lambda: bias(rng, cells, integer))
    operands.append(weights(rng, [width, cells], type) if width else None)
    return [*operands, bias(rng, width, integer) if width and coin(rng) else None]


def sizes(rng):
    """Steps, batch, depth and cells."""
    return rng.integers(1, 6), rng.integers(1, 4), rng.integers(1, 40), rng.integers(3, 40)


def float_options(rng, type, activations=LSTM_ACTIVATIONS):
    asymmetric = type != "float32" and coin(rng)
    return {"fused_activation_function": str(rng.choice(activations)), "asymmetric_quantize_inputs": asymmetric}


def clips(rng):
    return {"cell_clip": float(rng.choice([0, 0.6, 10])), "proj_clip": float(rng.choice([0, 0.3]))}


def lstm_case(seed, type="float32", integer=False):
    rng = np.random.default_rng(seed)
    steps, batch, depth, cells = sizes(rng)
    coupled, width = coin(rng), rng.integers(1, cells + 1) if coin(rng) else None
    kind, shape, options = "LSTM", [batch, depth], clips(rng) | float_options(rng, type)
    if seed % 3:
        kind, options["time_major"] = "UNIDIRECTIONAL_SEQUENCE_LSTM", coin(rng)
        shape = [steps, batch, depth] if options["time_major"] else [batch, steps, depth]
    diagonal = seed % 9 == 1 and not integer and not width
    operands = lstm_operands(rng, depth, cells, width, type, coupled, integer, diagonal)
    norms = [weights(rng, [cells], "int16" if integer else "float32") for _ in range(4)]
    norms = [None if coupled else norms[0], *norms[1:]] if coin(rng) else [None] * 4
    if not integer:
        states = [tensor([batch, size], variable=True) for size in (width or cells, cells)]
        return single(kind, [tensor(shape), *operands, *states, *norms], tensor([]), **options)

    state = int8(rng, [batch, width or cells], 1 / 200, variable=True)
    cell = tensor([batch, cells], "int16", 2.0 ** rng.integers(-15, -8), variable=True)
    output = replace(state, shape=(), variable=False)
    between = [tensor([0], "int16", rng.uniform(1e-4, 4e-4)) for _ in range(4)]
    between.append(int8(rng, [0], 1 / 200) if width else replace(output, shape=(0,)))
    inputs = [int8(rng, shape, rng.choice([0.02, 0.2])), *operands, state, cell, *norms]
    return single(kind, inputs, output, intermediates=between, **options | {"fused_activation_function": "TANH"})


def hybrid_lstm_case(seed):
    return lstm_case(seed, "int8")


def integer_lstm_case(seed):
    return lstm_case(seed, "int8", integer=True)


def int16_lstm_case(seed):
    rng = np.random.default_rng(seed)
    steps, batch, depth, cells = sizes(rng)
    time_major = coin(rng)
    leading = [steps, batch] if time_major else [batch, steps]
    operands = [weights(rng, [cells, size], "int8") for size in [depth] * 4 + [cells] * 4] + [None] * 3
    operands += [constant(rng.integers(-(10**6), 10**6, cells), "int64", 1e-7) for _ in range(4)] + [None] * 2
    state = tensor([batch, cells], "int16", rng.uniform(2e-5, 4e-5), variable=True)
    cell = tensor([batch, cells], "int16", 2.0 ** rng.integers(-15, -8), variable=True)
    inputs = [tensor([*leading, depth], "int16", rng.choice([1e-4, 1e-3])), *operands, state, cell, *[None] * 4]
    output = tensor([*leading, cells], "int16", state.scale)
    options = {"fused_activation_function": "TANH", "time_major": time_major, "cell_clip": clips(rng)["cell_clip"]}
    return single("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, output, **options)


def bidirectional_case(seed, type="float32"):
    """LSTMs and RNNs, with no second source, one for both directions, or one for the backward direction."""
    rng = np.random.default_rng(seed)
    steps, batch, depth, cells = sizes(rng)
    options = float_options(rng, type) | {"time_major": coin(rng), "merge_outputs": coin(rng)}
    if options["merge_outputs"] and type != "float32":
        batch = 1  # with more, the peers' hybrid kernels read past their buffers
    shape = [steps, batch, depth] if options["time_major"] else [batch, steps, depth]
    outputs = [tensor([]) for _ in range(2 - options["merge_outputs"])]
    second, linked = tensor(shape) if seed % 3 else None, seed % 3 == 1
    if seed % 2:
        inputs = [tensor(shape), *rnn_operands(rng, batch, depth, cells, type)]
        inputs += [*rnn_operands(rng, batch, depth, cells, type), second]
        inputs += [weights(rng, [cells, depth], type) if linked else None for _ in range(2)]
        return single("BIDIRECTIONAL_SEQUENCE_RNN", inputs, outputs, **options)
    coupled, width = coin(rng), rng.integers(1, cells + 1) if coin(rng) else None
    inputs = [tensor(shape), *lstm_operands(rng, depth, cells, width, type, coupled)]
    inputs += lstm_operands(rng, depth, cells, width, type, coupled)
    inputs += [*(tensor([batch, size], variable=True) for size in (width or cells, cells) * 2), second]
    inputs += [
        weights(rng, [cells, depth], type) if linked and (gate % 4 or not coupled) else None for gate in range(8)
    ]
    return single("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, version=3, **options, **clips(rng))


def rnn_operands(rng, batch, depth, cells, type):
    matrices = [weights(rng, [cells, depth], type), weights(rng, [cells, cells], type)]
    return [*matrices, bias(rng, cells, False), tensor([batch, cells], variable=True)]


def rnn_case(seed, type="float32"):
    rng = np.random.default_rng(seed)
    steps, batch, depth, cells = sizes(rng)
    operands, options = (
        rnn_operands(rng, batch, depth, cells, type),
        float_options(rng, type, (*LSTM_ACTIVATIONS, "NONE")),
    )
    if seed % 3 == 0:
        return single("RNN", [tensor([batch, depth]), *operands], tensor([]), **options)
    time_major = seed % 3 == 1
    source = tensor([steps, batch, depth] if time_major else [batch, steps, depth])
    return single("UNIDIRECTIONAL_SEQUENCE_RNN", [source, *operands], tensor([]), time_major=time_major, **options)


def svdf_case(seed, type="float32", state_type="float32"):
    rng = np.random.default_rng(seed)
    memory, batch, depth, units = sizes(rng)
    rank, integer = int(rng.integers(1, 4)), state_type != "float32"
    operands = [weights(rng, [units * rank, depth], type)]
    operands.append(weights(rng, [units * rank, memory], state_type if integer else type))
    shape = [batch, units * rank * memory]
    if not integer:
        operands += [bias(rng, units, False) if coin(rng) else None, tensor(shape, variable=True)]
        return single("SVDF", [tensor([batch, depth]), *operands], tensor([]), rank=rank, **float_options(rng, type))
    state = int8(rng, shape, 0.02, variable=True)
    if state_type == "int16":
        state = tensor(shape, "int16", 2e-4, variable=True)
    biases = constant(rng.integers(-9000, 9000, units), "int32", state.scale * operands[1].scale)
    inputs = [int8(rng, [batch, depth], 0.03), *operands, biases if seed % 4 or state_type == "int8" else None, state]
    return single("SVDF", inputs, int8(rng, [batch, units], 0.02), rank=rank, fused_activation_function="RELU")


def integer_svdf_case(seed):
    return svdf_case(seed, "int8", "int16")


def runs_for(model, count, seed=0):
    graph, rng = read_model(model).graphs[0], np.random.default_rng(seed)
    return [random_inputs(rng, [graph.tensors[index] for index in graph.inputs]) for _ in range(count)]


def gap_between_peers(model, runs):
    """The last bit of a tanh can move a hybrid operator's state by one 8-bit step, which parts the peers too."""
    first, second = ([array for run in outputs for array in run] for outputs in references(model, runs).values())
    gap = max(np.abs(a - b).max() / np.abs(a).max(initial=1e-9) for a, b in zip(first, second, strict=True))
    assert gap < 1 / 255, "the peers differ by more than that step, so one of them is no oracle for this case"
    return gap


def compare_runs(model, seed, count=6, hybrid=False):
    """The second run is silent, which is a special case for hybrid operators."""
    runs = runs_for(model, count, seed)
    runs[1] = [np.zeros_like(array) for array in runs[1]]
    compare(model, *runs, tolerance=1e-4 + (gap_between_peers(model, runs) if hybrid else 0))


def compare_with_micro(model, runs):
    """TFLite Micro is the only peer with 8-bit SVDF state, or with int16 activations in an LSTM."""
    micro, outputs = load_in_micro(model), read_model(model).graphs[0].outputs
    for inputs, values in zip(runs, run_layers(model, runs, "tflite"), strict=True):
        for index, expected in zip(outputs, micro(inputs), strict=True):
            assert_agrees(values[index], expected)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("case", [lstm_case, hybrid_lstm_case, integer_lstm_case])
def test_lstm(case, seed):
    compare_runs(case(seed), seed)


@pytest.mark.parametrize("seed", range(18))
@pytest.mark.parametrize("type", ["float32", "int8"])
def test_bidirectional(type, seed):
    compare_runs(bidirectional_case(seed, type), seed, hybrid=type != "float32")


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("type", ["float32", "int8", "uint8"])
@pytest.mark.parametrize("case", [rnn_case, svdf_case])
def test_rnn_and_svdf(case, type, seed):
    compare_runs(case(seed, type), seed)


@pytest.mark.parametrize("seed", range(12))
def test_integer_svdf(seed):
    compare_runs(integer_svdf_case(seed), seed)


@pytest.mark.parametrize("seed", range(12))
def test_svdf_with_8_bit_state(seed):
    model = svdf_case(seed, "int8", "int8")
    compare_with_micro(model, runs_for(model, 8, seed))


@pytest.mark.parametrize("seed", range(16))
def test_int16_lstm(seed):
    model = int16_lstm_case(seed)
    compare_with_micro(model, runs_for(model, 6, seed))


def with_every_layer(name):
    """A real model with all its layers as outputs, since its last one may saturate."""
    model = read_model(model_path(f"wide/{name}").read_bytes())
    graph = replace(model.graphs[0], outputs=tuple(op.outputs[0] for op in model.graphs[0].operators))
    return write_model(replace(model, graphs=(graph,), signatures=()))


@pytest.mark.parametrize("name", ["dtln_int8", "lstm_int8", "lstm_float"])
def test_real_lstms_over_many_runs(name):
    compare_runs(with_every_layer(name), 0, count=100)


def test_real_svdf_over_many_runs():
    model = with_every_layer("keyword_svdf")
    compare_with_micro(model, runs_for(model, 100))


@pytest.mark.parametrize("bound", [2**10, 2**20, 2**31 - 1])
def test_rescaler_gives_the_two_roundings(bound):
    rng = np.random.default_rng(bound)
    multipliers = np.append(2.0 ** rng.uniform(-33, 6, 60), [0, 0.125, 0.25, 0.5, 1])[:, None]
    values = np.append(rng.integers(-bound, bound, 500), random_array(rng, 500, "int8"))
    expected = multiply_quantized(values, *quantize_multiplier(multipliers))
    assert_agrees(rescaler(multipliers, bound)(values), expected)


@pytest.mark.parametrize("case", [lstm_case, integer_lstm_case, bidirectional_case, rnn_case, integer_svdf_case])
def test_any_operand_of_another_size_is_refused(case):
    graph = read_model(case(2)).graphs[0]
    node = graph.node(graph.operators[0])
    for position, operand in enumerate(node.inputs):
        if operand is not None:
            inputs = list(node.inputs)
            inputs[position] = replace(operand, shape=(*operand.shape[:-1], operand.shape[-1] + 1))
            with pytest.raises(ModelError):
                facts_of(node.kind).shapes(node._replace(inputs=tuple(inputs)))


def test_state_must_be_a_variable():
    graph = read_model(rnn_case(0)).graphs[0]
    node = graph.node(graph.operators[0])
    with pytest.raises(ModelError, match="needs a variable"):
        facts_of("RNN").shapes(node._replace(inputs=(*node.inputs[:4], replace(node.inputs[4], variable=False))))
