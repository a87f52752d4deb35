"""The one differential test: a model through edgert and through the peers' reference kernels."""

from dataclasses import replace

import numpy as np

import edgert
from edgert.backends.numpy.evaluate import evaluator, refusal, with_values
from edgert.backends.protocol import Context
from edgert.check.peer import PeerRefusal
from edgert.runtime.weights import WeightsManager
from planner.ops import facts_of
from planner.tflite import read_model
from tests.support.environment import need, peer
from tests.support.models import random_inputs


def assert_agrees(actual, expected, where="", tolerance=1e-4):
    """Equal, or for floats within `tolerance` of the tensor's largest finite magnitude."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
    if expected.dtype.kind in "fc":
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest, err_msg=where)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=where)


def references(model, runs):
    """Each rounding's outputs. Where only one peer runs the model, it is the reference for both."""
    found, refusals = {}, []
    for rounding in ("tflite", "litert"):
        try:
            found[rounding] = peer(rounding).run(model, runs)
        except PeerRefusal as error:
            refusals.append(str(error))
    assert found, refusals
    return {rounding: found.get(rounding, next(iter(found.values()))) for rounding in ("tflite", "litert")}


def load_in_micro(content):
    """A function from inputs to outputs, which keeps the model's state in TFLite Micro."""
    try:
        from tflite_micro.python.tflite_micro import runtime
    except ImportError:
        need(False, "tflite-micro")
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=1 << 20)
    count = len(read_model(content).graphs[0].outputs)

    def run(inputs):
        for position, array in enumerate(inputs):
            interpreter.set_input(array, position)
        interpreter.invoke()
        return [interpreter.get_output(position) for position in range(count)]

    return run


def run_layers(model, runs, rounding):
    """Every tensor's value after each run, one numpy kernel at a time and with no plan."""
    graph = read_model(model).graphs[0]
    context = Context(WeightsManager().lease(), rounding, 1)
    state = {i: np.full(t.shape, t.zero_point, t.dtype) for i, t in enumerate(graph.tensors) if t.variable}
    for inputs in runs:
        values = {i: t.data for i, t in enumerate(graph.tensors) if t.data is not None}
        values |= state | dict(zip(graph.inputs, inputs, strict=True))
        for op in graph.operators:
            arrays = [values.get(index) for index in op.inputs]
            node = graph.node(op)
            shapes = facts_of(op.kind).shapes(with_values(node, arrays))
            node = node._replace(
                inputs=tuple(t and replace(t, shape=a.shape) for t, a in zip(node.inputs, arrays, strict=True)),
                outputs=tuple(replace(t, shape=tuple(s)) for t, s in zip(node.outputs, shapes, strict=True)),
            )
            assert refusal(node) is None, refusal(node)
            values.update(zip(op.outputs, evaluator(node, context)(arrays), strict=True))
        yield values


def compare(model, *runs, seed=0, tolerance=1e-4):
    """Asserts agreement under both roundings, for the kernels alone and for planned runs on both backends.

    Each of `runs` is a list of inputs; by default, two random ones."""
    graph = read_model(model).graphs[0]
    rng = np.random.default_rng(seed)
    runs = runs or [random_inputs(rng, [graph.tensors[i] for i in graph.inputs]) for _ in range(2)]
    for rounding, expected in references(model, runs).items():
        for values, outputs in zip(run_layers(model, runs, rounding), expected, strict=True):
            for index, output in zip(graph.outputs, outputs, strict=True):
                assert_agrees(values[index], output, f"rounding={rounding}", tolerance)
        for backend, goal in (("auto", "speed"), ("auto" if rounding == "tflite" else "numpy", "memory")):
            runner = edgert.Runner(model, backend=backend, goal=goal, rounding=rounding)
            for inputs, outputs in zip(runs, expected, strict=True):
                for actual, output in zip(runner.run(*inputs), outputs, strict=True):
                    assert_agrees(actual, output, f"rounding={rounding} backend={backend} goal={goal}", tolerance)
