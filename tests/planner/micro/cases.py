"""Seeded one-operator models from the operators' own tests, with the shapes that a converter would store."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from planner.graph import NotConstant
from planner.micro.kernels import KERNELS
from planner.ops import facts_of
from planner.tflite import read_model, write_model
from tests.ops import elementwise_cases as elementwise
from tests.ops import layout_cases
from tests.ops import test_convolution as convolution
from tests.ops import test_detection as detection
from tests.ops import test_indexing as indexing
from tests.ops import test_matmul as matmul
from tests.ops import test_pooling as pooling
from tests.ops import test_recurrent as recurrent
from tests.ops import test_resize as resize
from tests.planner.micro.oracle import runs_of

_TYPES = ("float32", "int8", "int16", "uint8", "int32", "int64", "bool")
_LAYOUTS = """
    reshape squeeze expand_dims transpose pad mirror_pad concatenation pack unpack split split_v slice strided_slice
    broadcast_to broadcast_args reverse space_to_depth depth_to_space space_to_batch batch_to_space shape fill
    zeros_like dynamic_update_slice
"""


def _typed(generator, table, types=_TYPES):
    """Every kind in the table with every common type, whether or not another runtime has that."""
    kinds = [kind for kind in dict(table) if kind in KERNELS]
    return {f"{kind} {type}": partial(generator, kind, type) for kind in kinds for type in types}


def _named(*generators):
    return {generator.__name__: generator for generator in generators}


# One seed of these gives one type.
TYPED = {
    **_typed(elementwise.unary_case, elementwise.UNARY),
    **_typed(elementwise.binary_case, elementwise.BINARY),
    **_typed(elementwise.select_case, elementwise.SELECTS),
    **_typed(elementwise.reduction_case, elementwise.REDUCTIONS),
    **_typed(elementwise.normalization_case, elementwise.NORMALIZATIONS, _TYPES[:4]),
    **{f"CAST {a} {b}": partial(elementwise.cast_case, a, b) for a, b in pairwise(("bool", "int32", *_TYPES))},
    **{f"QUANTIZE {a} {b}": partial(elementwise.quantize_case, a, b) for a in _TYPES[:5] for b in _TYPES[1:5]},
    **{f"DEQUANTIZE {type}": partial(elementwise.dequantize_case, type) for type in elementwise.DEQUANTIZING},
}
# The seed of these also chooses the type.
MIXED = _named(
    *(getattr(layout_cases, f"{name}_case") for name in _LAYOUTS.split()),
    *(convolution.conv_case, convolution.depthwise_case, convolution.fully_connected_case),
    *(matmul.batch_matmul_case, matmul.transpose_conv_case, pooling.pool_case, detection.postprocess_case),
    *(resize.bilinear_case, resize.nearest_case),
    *(indexing.gather_case, indexing.gather_nd_case, indexing.embedding_lookup_case),
    *(recurrent.int16_lstm_case, recurrent.svdf_case, recurrent.integer_svdf_case),
)


def make_case(generator, seed):
    """The file and its runs, or None if its shapes depend on data."""
    case = generator(seed)
    content, inputs = case if isinstance(case, tuple) else (case, None)
    try:
        content = with_shapes(content)
    except NotConstant:
        return None
    return content, runs_of(content) if inputs is None else [[np.asarray(array) for array in inputs]]


def repeated(content, count):
    """The operator that many times over, so that a small error in its records adds up."""
    model = read_model(content)
    (graph,) = model.graphs
    (op,) = graph.operators
    tensors, operators = list(graph.tensors), [op]
    for _ in range(count - 1):
        operators.append(replace(op, outputs=tuple(range(len(tensors), len(tensors) + len(op.outputs)))))
        tensors += [graph.tensors[index] for index in op.outputs]
    return write_model(replace(model, graphs=(replace(graph, tensors=tuple(tensors), operators=tuple(operators)),)))


def with_shapes(content):
    model = read_model(content)
    (graph,) = model.graphs
    for op in graph.operators:
        shapes = dict(zip(op.outputs, facts_of(op.kind).shapes(graph.node(op)), strict=True))
        tensors = (replace(t, shape=tuple(shapes.get(index, t.shape))) for index, t in enumerate(graph.tensors))
        graph = replace(graph, tensors=tuple(tensors))
    return write_model(replace(model, graphs=(graph,)))
