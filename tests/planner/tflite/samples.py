"""Small files for the reader's tests, and a way to edit one through LiteRT's own schema classes."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as generated
from flatbuffers import flexbuffers

from planner.graph import Model, Signature
from planner.tflite import write_model
from tests.support.models import Builder, constant, single, tensor

WEIGHTS = np.arange(-6, 6, dtype=np.int8).reshape(3, 4)


def dense_layer():
    """Tensor 0 is the output, then come the input, the weights and the bias."""
    weights = constant(WEIGHTS, scale=[0.5, 0.25, 1.0], name="weights")
    bias = constant([1, 2, 3], scale=[0.5, 0.25, 1.0])
    return single("FULLY_CONNECTED", [tensor((1, 4), "int8", 1.0), weights, bias], tensor((1, 3), "int8", 1.0, 3))


def block_sparse():
    """A 4x6 matrix with two of its 2x3 blocks stored."""
    dense = np.zeros((4, 6), np.float32)
    dense[:2, 3:], dense[2:, :3] = np.arange(1, 13).reshape(2, 2, 3)
    levels = [
        {"format": 0, "dense_size": 2},
        {"format": 1, "array_segments": [0, 1, 2], "array_indices": [1, 0]},
        {"format": 0, "dense_size": 2},
        {"format": 0, "dense_size": 3},
    ]
    return constant(dense, sparsity={"traversal_order": [0, 1, 2, 3], "block_map": [0, 1], "dim_metadata": levels})


def every_feature():
    main, callee = Builder(), Builder()
    state = tensor((2,), variable=True)
    x = tensor((1, 2), "int8", 0.5, -3, name="x", signature=(-1, 2))
    options = bytes(flexbuffers.Dumps({"depth": 3, "name": "a", "sizes": [1, 2.5], "inner": {"on": True}}))
    y = main.add("Mine", [x, None, state], tensor((2,)), intermediates=[tensor((0,))], custom_options=options)
    y = main.add("STABLEHLO_COMPOSITE", [y], tensor((2,)), name="odml.x", decomposition_subgraph_index=1)
    nibbles = main.add("DEQUANTIZE", [constant([-8, 7, 1], "int4", [1, 2, 3])], tensor((3,)))
    dense = main.add("DENSIFY", [block_sparse()], tensor((4, 6)))
    z = callee.add("RESHAPE", [tensor((2,))], tensor((2,)), new_shape=(2,))
    graphs = (main.graph([y, nibbles, dense]), callee.graph([z]))
    signature = Signature("serve", 0, {"x": main.index(x)}, {"y": main.index(y)})
    return write_model(Model(graphs, (signature,), {"note": memoryview(b"hello")}, "a sample"))


def unpack(content):
    return generated.ModelT.InitFromPackedBuf(bytearray(content), 0)


def pack(tree):
    builder = flatbuffers.Builder()
    builder.Finish(tree.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def edited(content, path, **fields):
    """`path` picks a table from the model's tree, and `fields` are set on it."""
    tree = unpack(content)
    for name, value in fields.items():
        assert hasattr(path(tree), name)
        setattr(path(tree), name, value)
    return pack(tree)


def with_weights_after_the_flatbuffer(start):
    tree = unpack(dense_layer())
    buffer = tree.buffers[tree.subgraphs[0].tensors[3].buffer]
    bias = bytes(buffer.data)
    buffer.data, buffer.offset, buffer.size = None, start, len(bias)
    return pack(tree).ljust(start, b"\0") + bias


def run_on_micro(content, inputs, arena_size=1 << 20):
    """The first output under TFLite Micro, which opens some old files that the other peers refuse."""
    from tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(content, arena_size=arena_size)
    for position, array in enumerate(inputs):
        interpreter.set_input(array, position)
    interpreter.invoke()
    return interpreter.get_output(0).copy()


def mutations(content, seed, count):
    rng = np.random.default_rng(seed)
    extremes = [0, 1, 2, 4, 127, 255, 0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0x7FC00000]
    for _ in range(count):
        mutant = bytearray(content)
        for _ in range(rng.integers(1, 4)):
            at = int(rng.integers(len(mutant) - 4))
            match rng.integers(3):
                case 0:
                    mutant[at] = int(rng.integers(256))
                case 1:
                    mutant[at] ^= 1 << int(rng.integers(8))
                case _:
                    at -= at % 4
                    mutant[at : at + 4] = extremes[rng.integers(len(extremes))].to_bytes(4, "little")
        yield bytes(mutant[: rng.integers(len(mutant))] if rng.random() < 0.05 else mutant)
