"""Options and types that no backend has are refused, where ignoring them would give a wrong answer."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import edgert
from tests.support.models import constant, single, tensor

LAYER = ("FULLY_CONNECTED", [tensor((1, 32)), constant(np.ones((2, 32)), "int8", 0.1)], tensor(()))
COMPLEX = [tensor((3,), "complex64") for _ in range(3)]


@pytest.mark.parametrize("backend", ["auto", "numpy", "opencl", "tosa"])
@pytest.mark.parametrize(
    ("operator", "options", "message"),
    [
        (LAYER, {"quant_spec": bytes(flexbuffers.Dumps({"spec": "blocks"}))}, "quant_spec.*quantize the model again"),
        (LAYER, {"fused_activation_function": "TANH"}, "activation TANH"),
        (("L2_NORMALIZATION", [tensor((1, 3))], tensor(())), {"fused_activation_function": "RELU"}, "activation RELU"),
        (("MUL", COMPLEX[:2], COMPLEX[2]), {"fused_activation_function": "RELU6"}, "activation RELU6"),
    ],
)
def test_options(operator, options, message, backend):
    edgert.plan(single(*operator), device="rpi4", backend=backend)
    with pytest.raises(edgert.UnsupportedError, match=message):
        edgert.plan(single(*operator, **options), device="rpi4", backend=backend)


@pytest.mark.parametrize(
    ("type", "message"),
    [
        ("int2", "'weights' is an int2 tensor; .* convert the model again with int4 or int8"),
        ("uint4", "'weights' is a uint4 tensor; .* convert the model again with int4 or int8"),
        ("bfloat16", "'weights' is a bfloat16 tensor; .* convert the model again with float16 or float32"),
    ],
)
def test_types_of_number(type, message):
    with pytest.raises(edgert.UnsupportedError, match=message):
        edgert.Runner(
            single("FULLY_CONNECTED", [tensor((1, 32)), tensor((2, 32), type, 0.1, name="weights")], tensor(()))
        )
