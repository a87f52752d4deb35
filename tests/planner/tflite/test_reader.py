import mmap
import struct
import tracemalloc

import numpy as np
import pytest

from planner import limits
from planner.errors import Error, ModelError, UnsupportedError
from planner.graph import Graph, Model, Operator
from planner.tflite import read_model, write_model
from planner.tflite.encoder import InTail, Scalar, encode
from tests.planner.tflite import samples
from tests.planner.tflite.samples import WEIGHTS, dense_layer, edited, every_feature, mutations
from tests.support.environment import model_path
from tests.support.models import constant, single, tensor


def root(tree):
    return tree


def graph(tree):
    return tree.subgraphs[0]


def operator(tree):
    return graph(tree).operators[0]


def weights(tree):
    return graph(tree).tensors[2]


def quantization(tree):
    return weights(tree).quantization


def read_weights(content):
    return read_model(content).graphs[0].tensors[2]


def test_a_file_is_mapped_and_its_weights_are_views(tmp_path):
    (tmp_path / "m.tflite").write_bytes(dense_layer())
    model = read_model(tmp_path / "m.tflite")
    data = model.graphs[0].tensors[2].data
    assert isinstance(model.source, mmap.mmap)
    assert np.shares_memory(data, np.frombuffer(model.source, np.uint8))
    assert not data.flags.writeable
    np.testing.assert_array_equal(data, WEIGHTS)


def test_a_mutable_buffer_is_copied():
    content = bytearray(dense_layer())
    data = read_weights(content).data
    content[:] = bytes(len(content))
    np.testing.assert_array_equal(data, WEIGHTS)


def test_every_feature_is_read():
    model = read_model(every_feature())
    main = model.graphs[0]
    custom, composite, dequantize, _ = map(main.node, main.operators)
    assert [op.id for graph in model.graphs for op in graph.operators] == ["0", "1", "2", "3", "1:0"]
    assert custom.options == {"depth": 3, "name": "a", "sizes": (1, 2.5), "inner": {"on": True}}
    x, absent, state = custom.inputs
    assert (x.name, x.signature, x.scale, x.zero_point, absent, state.variable) == ("x", (-1, 2), 0.5, -3, None, True)
    assert custom.intermediates[0].data is None
    assert (composite.options["name"], composite.op.custom_options) == ("odml.x", None)
    assert dequantize.value(0).tolist() == [-8, 7, 1]
    assert model.signatures[0] == ("serve", 0, {"x": main.inputs[0]}, {"y": main.outputs[0]})
    assert (bytes(model.metadata["note"]), model.description) == (b"hello", "a sample")


@pytest.mark.parametrize("start", [4096, 4097])
def test_buffers_after_the_flatbuffer_are_read_aligned(start):
    bias = read_model(samples.with_weights_after_the_flatbuffer(start)).graphs[0].tensors[3].data
    assert bias.tolist() == [1, 2, 3]
    assert bias.flags.aligned and not bias.flags.writeable


def test_an_operator_without_options_gets_the_defaults():
    content = edited(dense_layer(), operator, builtinOptions=None, builtinOptionsType=0)
    options = read_model(content).graphs[0].operators[0].options
    assert (options["fused_activation_function"], options["quantized_bias_type"]) == ("NONE", "float32")
    assert options["keep_num_dims"] is False


@pytest.mark.parametrize(
    ("old", "new", "kind"), [(9, 0, "FULLY_CONNECTED"), (127, 150, "GELU"), (127, 9000, "BUILTIN_9000")]
)
def test_both_operator_code_fields_count(old, new, kind):
    content = edited(dense_layer(), lambda tree: tree.operatorCodes[0], deprecatedBuiltinCode=old, builtinCode=new)
    assert read_model(content).graphs[0].operators[0].kind == kind


def test_lax_quantization_tables():
    assert read_weights(edited(dense_layer(), quantization, scale=None, min=[0.0], max=[1.0])).quantization is None
    for given, expected in ((None, [0, 0, 0]), ([5], [5, 5, 5])):
        found = read_weights(edited(dense_layer(), quantization, zeroPoint=given)).quantization
        assert found.zero_points.tolist() == expected
    content = edited(dense_layer(), lambda tree: graph(tree).tensors[3].quantization, quantizedDimension=3)
    assert read_model(content).graphs[0].tensors[3].quantization.axis == 0


def test_only_an_empty_tensor_that_nothing_computes_is_a_constant():
    content = single("ADD", [tensor((0,)), constant(np.zeros((0,), np.float32))], tensor((0,)))
    output, given, empty = read_model(content).graphs[0].tensors
    assert (output.data, given.data, empty.data.shape) == (None, None, (0,))


def test_a_string_tensor_is_read_without_its_data():
    found = read_weights(edited(dense_layer(), weights, type=5, name=None, shape=None, quantization=None))
    assert (found.type, found.data, found.name, found.shape) == ("string", None, "", ())


@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        (root, {"version": 2}, "schema version 2"),
        (root, {"subgraphs": []}, "no subgraph"),
        (graph, {"outputs": [4]}, "subgraph 0 refers to tensor 4"),
        (operator, {"inputs": [1, -2]}, "operator 0 refers to tensor -2"),
        (operator, {"outputs": [-1]}, "operator 0 refers to tensor -1"),
        (operator, {"opcodeIndex": 1}, "operator code 1"),
        (lambda tree: operator(tree).builtinOptions, {"fusedActivationFunction": 9}, "unknown value 9"),
        (weights, {"buffer": 50}, r"tensor 2 \('weights'\) refers to buffer 50"),
        (weights, {"buffer": 50, "name": "\x1b[2J"}, r"\\x1b\[2J"),
        (weights, {"shape": [3, 5]}, "12 bytes of data, but its type and shape need 15"),
        (weights, {"shape": [3, -4]}, "negative extent"),
        (weights, {"shape": [1] * 9}, "rank 9"),
        (weights, {"shape": [0, 2**30, 2**30]}, "past the limit"),
        (weights, {"shapeSignature": [-2, 4]}, "shape signature"),
        (quantization, {"scale": [1.0, float("nan"), 1.0]}, "scale nan"),
        (quantization, {"scale": [1.0, float("inf"), 1.0]}, "scale inf"),
        (quantization, {"scale": [-1.0]}, "scale -1"),
        (quantization, {"quantizedDimension": 1}, "3 scales along axis 1"),
        (quantization, {"zeroPoint": [0, 0]}, "3 scales but 2 zero points"),
        (quantization, {"zeroPoint": [0, 128, 0]}, "zero point 128"),
    ],
)
def test_damage_is_named(path, fields, message):
    with pytest.raises(ModelError, match=message):
        read_model(edited(dense_layer(), path, **fields))


@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        (weights, {"externalBuffer": 1}, "external buffer"),
        (weights, {"type": 100}, "unknown type 100"),
        (quantization, {"detailsType": 2}, "blockwise"),
        (lambda tree: tree.operatorCodes[0], {"builtinCode": 32, "customCode": "ADD"}, "reserved name ADD"),
    ],
)
def test_unsupported_storage_is_named(path, fields, message):
    with pytest.raises(UnsupportedError, match=message):
        read_model(edited(dense_layer(), path, **fields))


def calling(callees):
    def calls(callee):
        return () if callee is None else (Operator("CALL_ONCE", (), (), {"init_subgraph_index": callee}),)

    return write_model(Model(tuple(Graph((), calls(callee), (), ()) for callee in callees)))


def test_calls_are_checked():
    assert len(read_model(calling([*range(1, limits.NESTING + 1), None])).graphs) == limits.NESTING + 1
    for callees in ([*range(1, limits.NESTING + 2), None], [1, 0]):
        with pytest.raises(ModelError, match="recursively, or nested"):
            read_model(calling(callees))
    with pytest.raises(ModelError, match="calls subgraph 1, but the file has 1"):
        read_model(calling([1]))


def repeating(count, table):
    """A subgraph whose tensors are all one table."""
    tail = encode(table, b"none")
    tensors = [InTail(struct.unpack_from("<I", tail)[0])] * count
    return encode({0: Scalar("I", 3), 2: [{0: tensors}]}, b"TFL3") + tail


def test_shared_offsets_cannot_multiply_the_work():
    content = repeating(10_000, {3: "x" * 100_000})
    tracemalloc.start()
    try:
        with pytest.raises(ModelError, match="over and over"):
            read_model(content)
        assert tracemalloc.get_traced_memory()[1] < 50 * len(content)
    finally:
        tracemalloc.stop()


def test_counts_are_limited():
    with pytest.raises(ModelError, match="400,001 tensors, past the limit"):
        read_model(repeating(limits.TENSORS + 1, {}))


def test_every_truncation_is_refused():
    content = dense_layer().rstrip(b"\0")
    for length in range(len(content)):
        with pytest.raises(ModelError, match=r"empty|truncated"):
            read_model(content[:length])


@pytest.mark.parametrize("name", ["every_feature", "graphs/nested_while", "graphs/multi_signatures", "int16/conv0"])
def test_mutants_are_read_or_refused(name):
    content = every_feature() if name == "every_feature" else model_path(name).read_bytes()
    refused = 0
    for mutant in mutations(content, seed=1, count=1500):
        try:
            read_model(mutant)
        except Error as error:
            assert str(error).isprintable()
            refused += 1
    assert 0 < refused < 1500
