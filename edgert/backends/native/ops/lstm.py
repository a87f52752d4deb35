"""Lowers the plain float32 and int8 LSTMs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from edgert.backends.native.lowering import Call, Lowering, Target, multiplier_params
from edgert.backends.native.ops.vectors import MOST_BYTE_TERMS, byte_matrix
from edgert.backends.native.records import read_records
from edgert.numerics.fixedpoint import zero_point_refusal
from edgert.runtime.weights import Transform, identity
from planner.capabilities import Needs
from planner.graph import Array, Node, align
from planner.ops.recurrent import Direction, cell_exponent, is_basic, layers_of, steps_and_batch

C = read_records("lstm.h")

_GATE_BITS = 3  # an int8 layer's gates are summed in Q3.12
_INTERMEDIATES = 5  # the last has the scale of the hidden values
_LARGEST = 2**15 - 1


def _refusal(node: Node) -> str | None:
    if is_basic(node):
        return "it has the BASIC kernel"
    (layer,), source = layers_of(node), node.input(0)
    if layer.peepholes or layer.norms or layer.projection is not None or len(node.input(layer.recurrent[0]).shape) < 2:
        return "it takes no peepholes, layer normalization, projection or diagonal weights"
    if any(node.input(position).data is None for position in (*layer.weights, *layer.recurrent, *layer.biases)):
        return "its weights or its biases are not constant"
    if node.input(layer.weights[0]).type != source.type:
        return "it takes no hybrid weights"
    if source.type == "float32":
        return None if node.options["fused_activation_function"] == "TANH" else "its activation is not TANH"
    if len(node.intermediates) != _INTERMEDIATES or not -15 <= cell_exponent(node, layer) <= -9:
        return "it takes 16-bit gates, and a cell whose scale is from 2**-15 to 2**-9"
    if max(source.shape[-1], node.output.shape[-1]) > MOST_BYTE_TERMS:
        return f"a sum of more than {MOST_BYTE_TERMS} products could overflow"
    return zero_point_refusal(source, node.input(layer.state))


def _needs(node: Node, rows: int) -> Needs:
    cells = node.output.shape[-1]
    terms = align(node.input(0).shape[-1], C.BYTE_DEPTH) + align(cells, C.BYTE_DEPTH)
    return Needs(4 * 4 * align(cells, C.BYTE_LINES) + terms * (4 if node.output.type == "float32" else 2))


def _joined(node: Node, target: Target, positions: Sequence[int], join: Callable[[list[Array]], Array]) -> Array:
    """One array made of several constants, and shared like the form of any one."""
    key = ("native gates", *(identity(node.input(position)) for position in positions))
    transform = Transform(key, lambda _: join([node.value(position) for position in positions]))
    return np.asarray(target.weights.get(node.input(positions[0]), transform))


def _float_parts(node: Node, layer: Direction, shape: bytes, target: Target) -> tuple[bytes, tuple[Array, ...]]:
    count, limit = len(layer.weights), node.options["cell_clip"] or np.inf

    def join(matrices: list[Array]) -> Array:
        return np.hstack([np.vstack(matrices[:count]), np.vstack(matrices[count:])])

    weights = _joined(node, target, (*layer.weights, *layer.recurrent), join)
    params = C.float_lstm_params(shape=shape, cell_range=C.float_range(low=-limit, high=limit))
    return params, (weights, np.concatenate([node.value(position) for position in layer.biases]))


@cache
def _table(function: Callable[[Array, int], Array], integer_bits: int) -> Array:
    """A function at 0, -1, -2... -32768, worked out in blocks whose temporaries stay small."""
    blocks = np.array_split(-np.arange(_LARGEST + 2, dtype=np.int32), 8)
    return np.concatenate([function(block, integer_bits).astype(np.int16) for block in blocks])


def _int8_parts(node: Node, layer: Direction, shape: bytes, target: Target) -> tuple[bytes, tuple[Array, ...]]:
    from edgert.numerics.scaling import Multiplier
    from edgert.numerics.transcendental import sigmoid_int16, tanh_int16

    assert layer.cell is not None
    source, state, hidden = node.input(layer.source), node.input(layer.state), node.intermediates[-1]
    exponent, cells = cell_exponent(node, layer), node.output.shape[-1]
    # The reference works these out in float32. A limit below one step means no clipping.
    with np.errstate(all="ignore"):
        steps = float(np.float32(node.options["cell_clip"]) / np.float32(node.input(layer.cell).scale))
        reals = [np.float32(2.0**-30 / hidden.scale)]
        for pair in zip(layer.weights, layer.recurrent, strict=True):
            for position, vector in zip(pair, (source, state), strict=True):
                product = np.float32(node.input(position).scale) * np.float32(vector.scale)
                reals.append(product * np.float32(2 ** (15 - _GATE_BITS)))
    limit = int(min(steps, _LARGEST))
    multipliers = [multiplier_params(Multiplier.of(float(real))) for real in reals]
    params = C.int8_lstm_params(
        shape=shape,
        source_zero=source.zero_point,
        state_zero=state.zero_point,
        hidden_zero=hidden.zero_point,
        cell_shift=30 + exponent,
        cell_low=-limit if limit else -_LARGEST - 1,
        cell_high=limit or _LARGEST,
        hidden=multipliers[0],
        from_source=multipliers[1::2],
        from_state=multipliers[2::2],
    )

    def join(matrices: list[Array]) -> Array:
        return np.vstack([byte_matrix(matrix) for matrix in matrices])

    biases = np.zeros((len(layer.biases), align(cells, C.BYTE_LINES)), np.int32)
    biases[:, :cells] = [node.value(position) for position in layer.biases]
    matrices = (_joined(node, target, positions, join) for positions in (layer.weights, layer.recurrent))
    tables = (_table(sigmoid_int16, _GATE_BITS), _table(tanh_int16, _GATE_BITS), _table(tanh_int16, 15 + exponent))
    return params, (*matrices, biases, *tables)


def _lower(node: Node, target: Target) -> list[Call]:
    (layer,), source = layers_of(node), node.input(0)
    assert layer.cell is not None
    kernel, parts = ("float_lstm", _float_parts) if source.type == "float32" else ("int8_lstm", _int8_parts)
    steps, batch = steps_and_batch(node)
    shape = C.lstm_shape(
        steps=steps,
        batch=batch,
        is_time_major=bool(node.options.get("time_major", True)),
        depth=source.shape[-1],
        cells=node.output.shape[-1],
        gates=len(layer.weights),
    )
    params, constants = parts(node, layer, shape, target)
    return [Call(kernel, params, (layer.source, layer.state, layer.cell), constants=constants)]


LOWERINGS = (Lowering(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"), ("float32", "int8"), _lower, _refusal, _needs),)
