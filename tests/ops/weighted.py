"""Random operands for the operators that have weights, and a check that their kernels stream."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edgert.backends.numpy.evaluate import evaluator, kernel_of
from edgert.backends.numpy.kernel import Rows, Work
from edgert.backends.protocol import Context
from edgert.runtime.weights import WeightsManager
from planner.ops import facts_of
from planner.tflite import read_model
from tests.support.compare import assert_agrees, run_layers
from tests.support.environment import peer
from tests.support.models import constant, random_array, random_inputs, tensor

ACTIVATIONS = ("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")


class Flavour(NamedTuple):
    source: str
    weights: str
    bias: str
    per_channel: bool = False


FLAVOURS = {
    "float32": Flavour("float32", "float32", "float32"),
    "int8": Flavour("int8", "int8", "int32", per_channel=True),
    "int8 per tensor": Flavour("int8", "int8", "int32"),
    "uint8": Flavour("uint8", "uint8", "int32"),
    "int4": Flavour("int8", "int4", "int32", per_channel=True),
    "int4 per tensor": Flavour("int8", "int4", "int32"),
    "int16": Flavour("int16", "int8", "int64", per_channel=True),
    "int16 per tensor": Flavour("int16", "int8", "int64"),
    "int16 with int32 bias": Flavour("int16", "int8", "int32", per_channel=True),
    "hybrid": Flavour("float32", "int8", "float32", per_channel=True),
    "hybrid per tensor": Flavour("float32", "int8", "float32"),
}


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def between(rng, low, high):
    return int(rng.integers(low, high, endpoint=True))


def activation(rng, shape, type, scale):
    if type == "float32":
        return tensor(shape)
    limits = np.iinfo(type)
    zero_point = 0 if type == "int16" else pick(rng, limits.min, *(between(rng, limits.min, limits.max),) * 2)
    return tensor(shape, type, scale, zero_point)


def weighted_operands(rng, flavour, shape, weights_shape, axis):
    """Input, weights, bias and output, with scales that leave most outputs unsaturated."""
    source_type, weights_type, bias_type, per_channel = FLAVOURS[flavour]
    channels = weights_shape[axis]
    # Powers of two make ties common, and ties tell the roundings apart.
    is_dyadic = rng.random() < 0.3

    def scale_near(value, count=None):
        exponent = np.log2(value) + rng.uniform(-1, 1, count)
        return np.float32(2.0 ** (np.round(exponent) if is_dyadic else exponent))

    source = activation(rng, shape, source_type, scale_near(1e-4 if source_type == "int16" else 0.02))
    if weights_type == "float32":
        bias = constant(random_array(rng, channels, "float32"))
        return source, constant(random_array(rng, weights_shape, "float32")), bias, tensor(())
    largest = 7 if weights_type == "int4" else pick(rng, 2, 127, 127)
    zero_point = between(rng, largest, 255 - largest) if weights_type == "uint8" else 0
    values = rng.integers(-largest, largest, weights_shape, endpoint=True) + zero_point
    scales = scale_near(0.5 / largest, channels if per_channel else 1)
    weights = constant(values, weights_type, scales, zero_point, axis=axis)
    if source_type == "float32":
        return source, weights, constant(random_array(rng, channels, "float32")), tensor(())
    levels = np.iinfo(source_type).max if source_type == "int16" else 127
    spread = levels * largest * np.sqrt(values.size / channels) / 3
    bias = constant(rng.normal(0, spread / 2, channels).round(), bias_type, source.scale * scales)
    output_scale = scale_near(source.scale * scales.mean() * spread * pick(rng, 0.5, 4, 4) / levels)
    return source, weights, bias, activation(rng, (), source_type, output_scale)


def at_run_time(operand):
    return replace(operand, data=None)


def compare_with_litert(model):
    """For what tflite-runtime accepts but gets wrong."""
    graph = read_model(model).graphs[0]
    inputs = random_inputs(np.random.default_rng(0), [graph.tensors[index] for index in graph.inputs])
    ((expected,),) = peer("litert").run(model, [inputs])
    assert_agrees(next(run_layers(model, [inputs], "litert"))[graph.outputs[0]], expected)


def only_node(model, **options):
    """The node of a one-operator model, with these options added and its output's shape worked out."""
    graph = read_model(model).graphs[0]
    node = graph.node(graph.operators[0])
    return reshaped(node._replace(op=replace(node.op, options={**node.options, **options})))


def reshaped(node, source_shape=None):
    if source_shape is not None:
        node = node._replace(inputs=(replace(node.input(0), shape=source_shape), *node.inputs[1:]))
    (shape,) = facts_of(node.kind).shapes(node)
    return node._replace(outputs=(replace(node.output, shape=shape),))


def fresh_context():
    return Context(WeightsManager().lease(), "tflite", 1)


def run_whole(node, source):
    return evaluator(node, fresh_context())([source, *(t and t.data for t in node.inputs[1:])])[0]


def assert_streams(node, rng):
    """Random steps through the shortest rings, with poisoned scratch, give what one step gives."""
    source, output = node.input(0), node.output
    values = random_array(rng, source.shape, source.dtype)
    rule, kernel = facts_of(node.kind).rows(node), kernel_of(node)
    cuts = [0]
    while cuts[-1] < rule.count:
        cuts.append(min(cuts[-1] + between(rng, 1, 3), rule.count))
    steps = list(pairwise(cuts))
    reaches = [rule.reach[0](*step) if rule.reach[0] else (0, source.rows) for step in steps]
    tallest = max(stop - start for start, stop in steps)
    ring = np.empty((max(1, *(stop - start for start, stop in reaches)), *source.row_shape), source.dtype)
    written = np.empty((1 if rule.accumulates else tallest, *output.row_shape), output.dtype)
    scratch, carry = (np.full(size, 0xFF, np.uint8) for size in kernel.needs(node, tallest))
    function, rows = kernel.prepare(node, fresh_context()), []
    for (start, stop), reach in zip(steps, reaches, strict=True):
        ring.view(np.uint8)[...] = scratch[...] = 0xFF
        ring[np.arange(*reach) % len(ring)] = Rows.of(source, values).data[slice(*reach)]
        function(Work([Rows(ring)], [Rows(written)], start, stop, scratch, carry))
        rows.append(written[np.arange(start, stop) % len(written)])
    streamed = written if rule.accumulates else np.concatenate(rows)
    assert_agrees(streamed.reshape(output.shape), run_whole(node, values), tolerance=1e-5)
