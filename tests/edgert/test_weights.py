import gc
import itertools
import mmap
import weakref
from pathlib import Path

import numpy as np
import pytest

import edgert
from edgert.runtime.model import open_model
from edgert.runtime.weights import Transform, WeightsManager
from tests.support.environment import model_path, need
from tests.support.models import constant
from tests.support.networks import Network, residual_network


class Counted:
    """A transform that remembers, weakly, what it made."""

    def __init__(self, key):
        self.made, self.transform = [], Transform(key, self._apply)

    def _apply(self, source):
        result = source + 1
        self.made.append(weakref.ref(result))
        return result

    def alive(self):
        return [made() is not None for made in self.made]


WEIGHT = constant(np.arange(6))


def test_two_readers_transform_a_weight_once():
    pack, lease = Counted("pack"), WeightsManager().lease([WEIGHT, WEIGHT])
    assert lease.get(WEIGHT, pack.transform) is lease.get(constant(np.arange(6)), pack.transform)
    assert pack.alive() == [True]


def test_a_chain_frees_its_intermediate_after_the_last_user():
    transpose, first, second = Counted("transpose"), Counted("first"), Counted("second")
    lease = WeightsManager().lease([WEIGHT, WEIGHT])
    lease.get(WEIGHT, transpose.transform, first.transform)
    assert transpose.alive() == [True]
    np.testing.assert_array_equal(lease.get(WEIGHT, transpose.transform, second.transform), np.arange(6) + 2)
    assert (transpose.alive(), first.alive(), second.alive()) == ([False], [True], [True])
    lease.close()
    assert first.alive() == second.alive() == [False]


def test_settling_frees_what_nobody_came_for():
    transpose, lease = Counted("transpose"), WeightsManager().lease([WEIGHT, WEIGHT])
    lease.get(WEIGHT, transpose.transform, Counted("pack").transform)
    lease.settle()
    assert transpose.alive() == [False]


def resident_kib(path):
    need(Path("/proc/self/smaps").exists(), "Linux")
    mapping = Path("/proc/self/smaps").read_text().split(str(path))[1]
    return int(mapping.split("Rss:")[1].split()[0])


def test_the_original_stays_while_anyone_reads_it_unpacked(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(bytes(range(256)) * 4096)
    with path.open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    weight = constant(0)
    weight = type(weight)("w", (len(mapping),), "uint8", data=np.frombuffer(mapping, np.uint8), origin=1)
    manager = WeightsManager(mapping)
    reader, packer = manager.lease([weight]), manager.lease([weight])
    assert reader.get(weight) is weight.data
    packer.get(weight, Counted("pack").transform)
    assert resident_kib(path) == 1024
    reader.close()
    assert resident_kib(path) == 0


@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_two_operators_share_one_packed_weight(backend):
    def forms(layers):
        net = Network(0)
        x = net.conv(net.activation((1, 4, 4, 8)), 8)
        (op,) = net.operators
        for _ in range(layers - 1):
            x = net.add(op.kind, [x, *(net.tensors[i] for i in op.inputs[1:])], net.activation(x.shape), **op.options)
        model = net.model([x])
        with edgert.Runner(model, backend=backend):
            return len(open_model(model).weights)

    assert forms(3) == forms(1) > 0


def test_runners_share_weights_until_the_last_closes():
    model = residual_network(1)
    first = edgert.Runner(model)
    weights = open_model(model).weights
    count = len(weights)
    second = edgert.Runner(model, goal="memory")
    assert len(weights) == count > 0
    gc.disable()
    try:
        first.close()
        assert len(weights) == count
        second.close()
        assert len(weights) == 0
    finally:
        gc.enable()


def test_packing_lets_go_of_the_file(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(model_path("core/mobilenet_v2").read_bytes())
    with edgert.Runner(path):
        assert resident_kib(path) < 1024


@pytest.mark.parametrize("moment", range(1, 12))
def test_a_lease_may_close_in_the_middle_of_another_call(moment):
    """The garbage collector closes a dropped runner's lease wherever it happens to run."""
    manager, calls = WeightsManager(), itertools.count(1)

    class Key:
        def __hash__(self):
            if armed and next(calls) == moment:
                old.close()
            return 0

    armed, pack = False, Transform(Key(), lambda source: source + 1)
    old, new = manager.lease([WEIGHT]), manager.lease([WEIGHT])
    old.get(WEIGHT, pack)
    armed = True
    np.testing.assert_array_equal(new.get(WEIGHT, pack), WEIGHT.data + 1)
    armed = False
    old.close()
    assert len(manager) == 1
    new.close()
    assert len(manager) == 0
