"""The native kernels' property cases on each CPU, over rings between guard pages.

These use options that no file can hold, so the host's numpy kernels, which tests/ops holds to the peers, are the oracle.
"""

import functools

import numpy as np
import pytest

from edgert.backends.numpy.evaluate import evaluator
from tests.edgert.native import test_bytewise as bytewise
from tests.edgert.native import test_convolution as convolution
from tests.edgert.native.harness import context, random_operands
from tests.edgert.native.test_convolution import pick
from tests.support.compare import assert_agrees


def _of_either_type(make):
    return lambda rng: make(rng, pick(rng, "int8", "uint8"))


# Each family's maker of nodes, and its count of cases.
FAMILIES = {
    "conv": (convolution.conv_node, 100),
    "depthwise": (convolution.depthwise_node, 100),
    "fully_connected": (convolution.fully_connected_node, 40),
    "sum": (_of_either_type(bytewise.sum_node), 40),
    "table": (_of_either_type(bytewise.table_node), 15),
    "pool": (_of_either_type(bytewise.pool_node), 25),
    "mean": (_of_either_type(bytewise.mean_node), 15),
    "softmax": (_of_either_type(bytewise.softmax_node), 5),
}


@functools.cache
def case(family, seed):
    rng = np.random.default_rng(seed)
    node, rounding = FAMILIES[family][0](rng), pick(rng, "tflite", "litert")
    arrays = random_operands(rng, node)
    return node, arrays, rounding, evaluator(node, context(rounding))(arrays)[0]


def check(guest, family, seeds):
    for seed in seeds:
        node, arrays, rounding, expected = case(family, seed)
        assert_agrees(guest.ask("run_node", node, arrays, guest.isa, rounding, seed), expected, f"seed {seed}")


@pytest.mark.parametrize("family", FAMILIES)
def test_equals_the_host(guest, family):
    check(guest, family, range(FAMILIES[family][1]))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_build_for_armv6_runs_neon(armv6_build_on_neon, family):
    check(armv6_build_on_neon, family, range(FAMILIES[family][1] // 4))
