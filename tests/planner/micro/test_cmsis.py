"""CMSIS-NN's share. The expected sizes are what its own buffer-size functions return."""

from dataclasses import replace

import numpy as np
import pytest

from planner.device import load_device
from planner.micro import cmsis
from planner.tflite import read_model
from tests.planner.micro.oracle import LARGE, plan_of
from tests.support.environment import model_path
from tests.support.models import constant, tensor
from tests.support.networks import Network

VARIANTS = (cmsis.SCALAR, cmsis.DSP, cmsis.HELIUM)


def last_node(shape, layer):
    net = Network(0)
    graph = read_model(net.model([layer(net, net.activation(shape))])).graphs[0]
    return graph.node(graph.operators[-1])


def row_convolution(net, x):
    weights = constant(np.ones((4, 1, 5, x.shape[3])), "int8", 0.01)
    return net.add("CONV_2D", [x, weights], net.activation((*x.shape[:3], 4)), stride_h=1, stride_w=1)


def spreading(net, x):
    weights = constant(np.ones((1, 3, 3, 8)), "int8", 0.01)
    output = net.activation((*x.shape[:3], 8))
    return net.add("DEPTHWISE_CONV_2D", [x, weights], output, stride_h=1, stride_w=1, depth_multiplier=8)


def doubling(net, x):
    shape, weights = (1, 16, 16, 4), constant(np.ones((4, 3, 3, x.shape[3])), "int8", 0.01)
    return net.add("TRANSPOSE_CONV", [constant(shape), weights, x], net.activation(shape), stride_h=2, stride_w=2)


@pytest.mark.parametrize(
    ("shape", "layer", "sizes"),
    [
        ((1, 8, 8, 3), lambda net, x: net.conv(x, 8, 3), (112, 112, 128)),
        ((1, 8, 8, 16), lambda net, x: net.conv(x, 8), (0, 64, 0)),
        ((1, 1, 20, 8), row_convolution, (160, 160, 56)),
        ((1, 8, 8, 16), lambda net, x: net.depthwise(x), (0, 0, 4464)),
        ((1, 8, 8, 16), lambda net, x: net.depthwise(x, 5), (0, 800, 12400)),
        ((1, 8, 8, 1), spreading, (0, 0, 136)),
        ((1, 8, 8, 16), lambda net, x: net.pool("AVERAGE_POOL_2D", x, 2, 2), (0, 64, 0)),
        ((1, 8, 8, 8), doubling, (816, 816, 816)),
        ((1, 8, 8, 20), doubling, (1440, 1440, 1488)),
    ],
)
def test_scratch_by_core(shape, layer, sizes):
    assert tuple(sum(cmsis.buffers(last_node(shape, layer), variant).scratch) for variant in VARIANTS) == sizes


def test_the_core_chooses_the_kernels():
    cores = {"cortex-m0+": cmsis.SCALAR, "Cortex-M4": cmsis.DSP, "m55": cmsis.HELIUM, "xtensa-lx7": None}
    assert {core: cmsis.variant_of(LARGE._replace(core=core)) for core in cores} == cores
    assert cmsis.variant_of(LARGE._replace(arch="armv8.1-m.main")) == cmsis.HELIUM
    assert cmsis.variant_of(load_device("rp2350")) == cmsis.variant_of(load_device("stm32h743")) == cmsis.DSP


def test_the_share_is_all_that_the_core_changes():
    content = model_path("core/ad01").read_bytes()
    plain, helium = plan_of(content), plan_of(content, LARGE._replace(core="cortex-m55"))
    assert plain.cmsis_nn_bytes == 0
    assert helium.arena_bytes - plain.arena_bytes == helium.cmsis_nn_bytes == 4 * (8 * 128 + 8 + 640)


def test_a_layer_that_it_lacks_is_left_to_the_reference_kernel():
    net, x = Network(0), tensor((1, 4), "int16", 0.01)
    content = net.model([net.add("FULLY_CONNECTED", [x, constant(np.ones((4, 4)), "int8", [1, 2, 3, 4])], replace(x))])
    (choice,) = plan_of(content, load_device("rp2350")).main.choices
    assert "one scale" in dict(choice.refusals)["CMSIS-NN"]
