"""Whole models on OpenCL, and the backend's resources, options and errors."""

import gc
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter_ns

import numpy as np
import pytest

import edgert
from planner.tflite import read_model, write_model
from tests.edgert.opencl.harness import check, kernels, on_device, refusals
from tests.edgert.opencl.test_kernels import residual_block
from tests.support.compare import assert_agrees
from tests.support.environment import ROOT, model_path, peer
from tests.support.models import Builder, random_inputs, tensor

SMALL = ("ad01", "kws", "micro_speech", "person_detect", "resnet8", "streaming_wakeword", "vww")
CORE = (*SMALL, "mobilenet_v1_uint8", "mobilenet_v2", "mobilenet_v2_torch")


@pytest.fixture
def model():
    return residual_block(1, "int8")


def inputs_of(runner, seed=0):
    return random_inputs(np.random.default_rng(seed), runner.inputs)


def layers(runner, inputs):
    found = {}
    runner.run(*inputs, debug=found.__setitem__)
    return found


def in_new_process(model, tmp_path, program, **environment):
    (tmp_path / "model.tflite").write_bytes(model)
    command = [
        sys.executable,
        "-c",
        f"import os, sys, edgert\npath = sys.argv[1]\n{program}",
        tmp_path / "model.tflite",
    ]
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("rounding", ["tflite", "litert"])
@pytest.mark.parametrize("name", CORE)
def test_core_models_stay_on_the_device_and_equal_the_reference(name, rounding):
    path = model_path(f"core/{name}")
    runner = on_device(path, rounding=rounding)
    assert not refusals(runner.plan)
    assert kernels(runner)
    inputs = inputs_of(runner)
    ((expected,),) = peer(rounding).run(write_model(read_model(path)), [inputs])
    assert_agrees(runner.run(*inputs)[0], expected)


@pytest.mark.parametrize("name", [*(f"core/{name}" for name in CORE), "wide/resnet8_float"])
def test_the_debug_callback_sees_every_layer_as_numpy_gives_it(name):
    runner = on_device(model_path(name))
    inputs = inputs_of(runner)
    found, expected = layers(runner, inputs), layers(edgert.Runner(model_path(name), backend="numpy"), inputs)
    assert found.keys() == expected.keys()
    for id, (values,) in expected.items():
        assert_agrees(found[id][0], values, f"operator {id}")


def test_tensors_cross_to_the_host_and_back():
    builder, source = Builder(), tensor((2, 9))
    doubled = builder.add("ADD", [source, source], tensor(()))
    sine = builder.add("SIN", [doubled], tensor(()))
    total = builder.add("ADD", [sine, doubled], tensor(()))
    assert refusals(check(builder.model([total, sine]), whole=False).plan) == ["there is no kernel for it"]


def test_workspaces_run_side_by_side(model):
    runner = on_device(model)
    runs = [inputs_of(runner, seed) for seed in range(25)]
    expected = [runner.run(*inputs)[0] for inputs in runs]

    def work(workspace):
        return [workspace.run(*inputs)[0] for inputs in runs]

    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(work, [runner.workspace() for _ in range(4)]):
            np.testing.assert_array_equal(results, expected)


def test_runners_share_uploads_and_programs_and_the_host_keeps_no_form(model, monkeypatch):
    first = on_device(model)
    device = first._open().settings.backends[0]._open()
    program, weights = device.program(False), first._open().opened.weights
    assert len(weights) == 2
    assert not any(isinstance(form, np.ndarray) for form in weights._forms.values())

    monkeypatch.setattr(device, "upload", lambda array: pytest.fail("uploaded twice"))
    second = on_device(model)
    assert device.program(False) is program
    inputs = inputs_of(first)
    (expected,) = first.run(*inputs)
    first.close()
    assert_agrees(second.run(*inputs)[0], expected)
    second.close()
    gc.collect()
    assert len(weights) == 0


def test_a_run_keeps_no_hold_on_the_callers_arrays(model):
    runner = on_device(model)
    inputs = inputs_of(runner)
    inputs[0].flags.writeable = False
    references = [weakref.ref(array) for array in (*inputs, *runner.run(*inputs))]
    del inputs
    assert [reference() for reference in references] == [None, None]


def test_event_times_lie_in_order_within_the_run(model):
    runner, events = on_device(model), []
    before = perf_counter_ns()
    runner._execute(None, inputs_of(runner), events=events)
    times = [before, *(time for event in events for time in (event.start, event.stop)), perf_counter_ns()]
    assert times == sorted(times)
    assert [event.node.op.id for event in events if event.node.kind != "TRANSFER"] == ["0", "1", "2"]


@pytest.mark.parametrize("options", [{"platform": 0, "device": 0}, {"device": "0"}, {"platform": ""}])
def test_options_choose_a_device(model, options):
    runner = on_device(model, backend_options={"opencl": options})
    assert_agrees(runner.run(*inputs_of(runner))[0], edgert.Runner(model).run(*inputs_of(runner))[0])


@pytest.mark.parametrize("options", [{"platform": 99}, {"device": -1}, {"device": "no such thing"}])
def test_a_wrong_choice_lists_what_there_is(model, options):
    with pytest.raises(edgert.DeviceError, match=r"choose from 0 \("):
        on_device(model, backend_options={"opencl": options})


@pytest.mark.parametrize("options", [{"devise": 0}, {"device": 1.5}, {"platform": True}])
def test_bad_options_are_refused(model, options):
    with pytest.raises(edgert.InputError, match="opencl backend"):
        edgert.plan(model, backend="opencl", backend_options={"opencl": options})


def test_an_arena_too_large_for_the_device_is_refused(model):
    with pytest.raises(edgert.BudgetError, match="holds at most"):
        on_device(model)._open().settings.backends[0].allocate(2**31)


def test_without_pyopencl_it_plans_and_says_what_to_install(model, tmp_path):
    program = "sys.modules['pyopencl'] = None\nedgert.plan(path, backend='opencl')\nprint('planned')\n"
    result = in_new_process(model, tmp_path, program + "edgert.Runner(path, backend='opencl')")
    assert result.stdout == "planned\n"
    assert "DeviceError" in result.stderr
    assert "pip install 'edgert[opencl]'" in result.stderr


def test_without_a_driver_it_says_what_to_install(model, tmp_path):
    on_device(model)
    program = "edgert.Runner(path, backend='opencl')"
    result = in_new_process(model, tmp_path, program, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="")
    assert "DeviceError: OpenCL found no driver" in result.stderr
    assert "pocl-opencl-icd" in result.stderr


def test_a_forked_child_is_refused_and_does_not_hang(model, tmp_path):
    on_device(model)
    program = """
import numpy
runner = edgert.Runner(path, backend='opencl')
if os.fork():
    os.wait()
else:
    runner.run(*(numpy.zeros(spec.shape, spec.dtype) for spec in runner.inputs))
"""
    assert "DeviceError: OpenCL does not survive fork" in in_new_process(model, tmp_path, program).stderr
