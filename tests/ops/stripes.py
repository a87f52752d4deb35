"""Runs a row kernel in random steps, with every streamed operand in the smallest ring that its rule allows."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from edgert.backends.numpy.evaluate import evaluator, kernel_of
from edgert.backends.numpy.kernel import Rows, Work
from edgert.backends.protocol import Context
from edgert.runtime.weights import WeightsManager
from planner.ops import facts_of
from planner.tflite import read_model
from tests.support.models import random_array

CONTEXT = Context(WeightsManager().lease().passing(), "tflite", 1)


def shaped_node(model):
    """The first operator of a file, with the output shapes that its rule gives."""
    graph = read_model(model).graphs[0]
    node = graph.node(graph.operators[0])
    shapes = facts_of(node.kind).shapes(node)
    return node._replace(outputs=tuple(replace(t, shape=s) for t, s in zip(node.outputs, shapes, strict=True)))


def operands(rng, node):
    return [t and (random_array(rng, t.shape, t.dtype) if t.data is None else t.data) for t in node.inputs]


def noisy_ring(rng, tensor, rows):
    return Rows(random_array(rng, (max(rows, 1), *tensor.row_shape), tensor.dtype))


def assert_stripes_agree(rng, node):
    """Rows outside a step's reach hold noise, so reading one shows."""
    rule, found, arrays = facts_of(node.kind).rows(node), kernel_of(node), operands(rng, node)
    expected = [Rows.of(t, a).data for t, a in zip(node.outputs, evaluator(node, CONTEXT)(arrays), strict=True)]
    steps = list(pairwise(sorted({0, rule.count, *rng.integers(0, rule.count, rng.integers(rule.count + 1)).tolist()})))
    tallest = max(stop - start for start, stop in steps)
    spans = [reach and [reach(*step) for step in steps] for reach in rule.reach]
    for tensor, own in zip(node.inputs, spans, strict=True):
        assert all(0 <= low <= high <= tensor.rows for low, high in own or ())
        assert all(a[0] <= b[0] and a[1] <= b[1] for a, b in pairwise(own or ()))
    function = found.prepare(node, CONTEXT)
    memory = [np.full(size, 0xA5, np.uint8) for size in found.needs(node, tallest)]
    for number, (start, stop) in enumerate(steps):
        inputs = [t and Rows.of(t, a) for t, a in zip(node.inputs, arrays, strict=True)]
        for position, own in enumerate(spans):
            if own:
                ring = noisy_ring(rng, node.inputs[position], max(high - low for low, high in own))
                rows = np.arange(*own[number])
                ring.data[rows % len(ring.data)] = inputs[position].data[rows]
                inputs[position] = ring
        outputs = [noisy_ring(rng, tensor, tallest) for tensor in node.outputs]
        function(Work(inputs, outputs, start, stop, *memory))
        for ring, whole in zip(outputs, expected, strict=True):
            assert ring.data[np.arange(start, stop) % tallest].tobytes() == whole[start:stop].tobytes()
