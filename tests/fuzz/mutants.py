"""Seeded damage to models and saved plans: to their bytes, and to their meaning while they stay well formed."""

import functools
import json
from dataclasses import replace

import numpy as np

from planner.graph import Quantization
from planner.tflite import read_model, write_model
from tests.edgert import test_control, test_dynamic
from tests.ops import (
    elementwise_cases,
    layout_cases,
    test_convolution,
    test_indexing,
    test_matmul,
    test_pooling,
    test_resize,
)
from tests.support.environment import SHARED
from tests.support.networks import random_network

EDGES = (-(2**31), -32768, -2, -1, 0, 1, 2, 3, 4, 5, 7, 8, 16, 17, 127, 128, 255, 256, 32767, 65536, 2**31 - 1)
SCALES = (0.0, 1e-38, 1e-12, 1e-5, 0.5, 1.0, 3.0, 1e4, 1e12, 3e38)
TYPES = ("int8", "uint8", "int16", "int32", "int64", "float32", "float16", "bool", "int4", "resource")
SMALL_FILE = 65_000


def _generators():
    modules = (elementwise_cases, layout_cases, test_convolution, test_indexing, test_matmul, test_pooling, test_resize)
    found = (value for module in modules for name, value in sorted(vars(module).items()) if name.endswith("_case"))
    return [make for make in found if make.__code__.co_argcount == 1]


@functools.cache
def corpus():
    """Single operators of most kinds, random graphs, control flow, and the small real models."""
    cases = [make(seed) for make in _generators() for seed in range(4)]
    models = [case if isinstance(case, bytes) else case[0] for case in cases]
    models += [test_convolution.conv_case(seed) for seed in range(4, 40)]
    models += [test_convolution.depthwise_case(seed) for seed in range(4, 40)]
    models += [random_network(seed) for seed in range(40)]
    models += [test_control.ADDING, test_control.GROWING, test_dynamic.positives(), test_dynamic.resizable()] * 3
    paths = sorted(SHARED.glob("models/*/*.tflite"))
    return models + [
        path.read_bytes() for path in paths if path.stat().st_size < SMALL_FILE and "refuse" not in path.parts
    ]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def damage_bytes(rng, content):
    data = bytearray(content)
    for _ in range(pick(rng, (1, 1, 2, 4))):
        at = int(rng.integers(len(data) - 4))
        if rng.random() < 0.5:
            data[at] = rng.integers(256)
        else:
            data[at & ~3 : (at & ~3) + 4] = pick(rng, EDGES).to_bytes(4, "little", signed=True)
    return bytes(data[: rng.integers(len(data))] if rng.random() < 0.03 else data)


def _changed(rng, numbers):
    numbers = list(numbers)
    at = int(rng.integers(len(numbers) + 1))
    if at == len(numbers) or rng.random() < 0.15:
        return (*numbers, 1) if rng.random() < 0.5 else tuple(numbers[1:])
    numbers[at] = pick(rng, (numbers[at] + 1, numbers[at] - 1, 2 * numbers[at], pick(rng, EDGES)))
    return tuple(numbers)


def _damage_tensor(rng, tensor):
    data, quantization = tensor.data, tensor.quantization
    match rng.integers(5):
        case 0 | 1:
            shape = tuple(map(abs, _changed(rng, tensor.shape)))
            if data is not None and np.prod(shape, dtype=float) < 1e5:
                return replace(tensor, shape=shape, data=np.resize(data, shape), signature=None, origin=None)
            return tensor if data is not None else replace(tensor, shape=shape, signature=None)
        case 2 if data is not None and data.size:
            data = data.copy()
            data.flat[rng.integers(data.size)] = np.array(pick(rng, EDGES)).astype(data.dtype)
            return replace(tensor, data=data, origin=None)
        case 3 if quantization:
            scales, zero_points = quantization.scales.copy(), quantization.zero_points.copy()
            scales[rng.integers(len(scales))] = pick(rng, SCALES)
            zero_points[:] = pick(rng, (zero_points[0], zero_points[0], -128, 0, 127))
            return replace(
                tensor, quantization=pick(rng, (Quantization(scales, zero_points, quantization.axis),) * 4 + (None,))
            )
    retyped = replace(tensor, type=pick(rng, TYPES), origin=None)
    if data is None:
        return pick(rng, (retyped, retyped, replace(tensor, variable=True)))
    return replace(retyped, data=data.astype(retyped.dtype))


def _damage_operator(rng, op, graph):
    numeric = [name for name, value in op.options.items() if isinstance(value, int | float)]
    if numeric and rng.random() < 0.6:
        name = pick(rng, numeric)
        return replace(op, options={**op.options, name: type(op.options[name])(pick(rng, EDGES))})
    if rng.random() < 0.15:
        other = pick(rng, pick(rng, read_model(pick(rng, corpus())).graphs).operators or (op,))
        return replace(op, kind=other.kind, options=other.options, custom_options=other.custom_options)
    side = pick(rng, ("inputs", "inputs", "outputs"))
    return replace(
        op, **{side: tuple(min(max(i, -1), len(graph.tensors) - 1) for i in _changed(rng, getattr(op, side)))}
    )


def _with(items, at, item):
    return (*items[:at], item, *items[at + 1 :])


def damage_meaning(rng, content):
    """Returns None where the writer cannot express the result."""
    model = read_model(content)
    try:
        for _ in range(pick(rng, (1, 1, 2, 3))):
            number = int(rng.integers(len(model.graphs)))
            graph = model.graphs[number]
            if graph.operators and rng.random() < 0.35:
                at = int(rng.integers(len(graph.operators)))
                graph = replace(
                    graph, operators=_with(graph.operators, at, _damage_operator(rng, graph.operators[at], graph))
                )
            else:
                at = int(rng.integers(len(graph.tensors)))
                with np.errstate(all="ignore"):
                    graph = replace(graph, tensors=_with(graph.tensors, at, _damage_tensor(rng, graph.tensors[at])))
            model = replace(model, graphs=_with(model.graphs, number, graph))
        return write_model(model)
    except Exception:
        return None


def damage_plan(rng, text):
    if rng.random() < 0.1:
        return damage_bytes(rng, text.encode())
    document = json.loads(text)
    for _ in range(pick(rng, (1, 1, 2))):
        parent, key = document, pick(rng, ["graphs"] * 30 + list(document))
        while isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.95:
            parent = parent[key]
            key = pick(rng, list(parent) if isinstance(parent, dict) else range(len(parent)))
        old = parent[key]
        near = (old + 1, old - 1, old + 16, old - 16, 2 * old, 0) * 3 if type(old) is int else ()
        parent[key] = pick(rng, (*near, pick(rng, EDGES), 2**70, 1.5, None, True, "host", "state", "dynamic", [], {}))
    return json.dumps(document).encode()
