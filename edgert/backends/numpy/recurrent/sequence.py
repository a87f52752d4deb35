"""The LSTM and RNN operators: one or two layers, each run along the time axis."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from edgert.backends.numpy.kernel import FLOAT, Function, kernel
from edgert.backends.numpy.recurrent.float_layers import float_lstm, float_rnn
from edgert.backends.numpy.recurrent.int8_lstm import int8_lstm, int8_refusal
from edgert.backends.numpy.recurrent.int16_lstm import int16_lstm, int16_refusal
from edgert.backends.protocol import Context
from planner.graph import Array, Node
from planner.ops.recurrent import RNNS, Direction, cell_exponent, is_basic, is_bidirectional, layers_of, steps_and_batch

# Takes the sources, each of shape (steps, batch, depth), and the states, each (batch, width), which it updates.
# Returns the output of every step.
LayerFunction = Callable[[list[Array], list[Array]], Array]

_LSTMS = {"float32": float_lstm, "int8": int8_lstm, "int16": int16_lstm}
_MOST_STEPS = 2**18  # each is a turn of a Python loop


def _passes(node: Node) -> int:
    """The reference runs a hybrid, time-major, bidirectional RNN over the whole sequence once for each step."""
    if node.kind in RNNS and is_bidirectional(node) and node.options["time_major"] and node.input(1).type != "float32":
        return steps_and_batch(node)[0]
    return 1


def _refusal(node: Node) -> str | None:
    if is_basic(node):
        return "its BASIC kernel comes from a retired converter; convert the model again"
    steps = steps_and_batch(node)[0] * _passes(node)
    if steps > _MOST_STEPS:
        return f"it would take {steps} time steps, and the limit is {_MOST_STEPS}; feed the sequence in parts"
    if node.input(0).type == "float32":
        return None
    if not -15 <= cell_exponent(node, layers_of(node)[0]) <= -9:
        return "the scale of its cell state must be from 2**-15 to 2**-9"
    return int8_refusal(node) if node.input(0).type == "int8" else int16_refusal(node)


def _layer_function(node: Node, layer: Direction, context: Context) -> LayerFunction:
    if node.kind in RNNS:
        return float_rnn(node, layer, context)
    return _LSTMS[node.input(0).type](node, layer, context)


def _directed(node: Node, layer: Direction, context: Context) -> Callable[[tuple[Array, ...]], Array]:
    """A layer as a function of the operator's inputs, with its output laid out as they are."""
    function = _layer_function(node, layer, context)
    steps, batch = steps_and_batch(node)
    batch_major = not node.options.get("time_major", True)
    order = slice(None, None, -1 if layer.backward else 1)
    source_positions = [position for position in (layer.source, layer.auxiliary) if position is not None]
    state_positions = [position for position in (layer.state, layer.cell) if position is not None]
    passes = _passes(node)

    def by_step(source: Array) -> Array:
        return (source.swapaxes(0, 1) if batch_major else source.reshape(steps, batch, -1))[order]

    def run(inputs: tuple[Array, ...]) -> Array:
        sources = [by_step(inputs[position]) for position in source_positions]
        states = [inputs[position].reshape(batch, -1) for position in state_positions]
        for _ in range(passes):
            output = function(sources, states)[order]
        return output.swapaxes(0, 1) if batch_major else output

    return run


@kernel(
    "LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", types=(*FLOAT, "hybrid", "int8", "int16"), refusal=_refusal, uses_blas=True
)
@kernel("BIDIRECTIONAL_SEQUENCE_LSTM", *RNNS, types=(*FLOAT, "hybrid"), refusal=_refusal, uses_blas=True)
def _sequence(node: Node, context: Context) -> Function:
    shapes = [output.shape for output in node.outputs]
    if not node.output.size:
        return lambda *inputs: tuple(np.empty(output.shape, output.dtype) for output in node.outputs)
    with np.errstate(all="ignore"):  # a damaged file's scales may overflow
        layers = [_directed(node, layer, context) for layer in layers_of(node)]

    def run(*inputs: Array) -> tuple[Array, ...]:
        outputs = [layer(inputs) for layer in layers]
        if len(outputs) > len(shapes):
            outputs = [np.concatenate(outputs, axis=-1)]
        return tuple(np.ascontiguousarray(output).reshape(shape) for output, shape in zip(outputs, shapes, strict=True))

    return run
