"""Plans for microcontrollers, judged by TFLite Micro itself."""

import csv
import importlib.util
import re

import numpy as np
import pytest

import edgert
from planner.micro import export_for_micro
from planner.tflite import read_model
from tests.support.environment import model_path, need, shared
from tests.support.models import Builder, constant, random_inputs, tensor

MODELS = ["core/vww", "core/kws", "core/resnet8", "core/micro_speech", "wide/yolo_fastest", "wide/okay_nabu"]


def run_in_micro(content, capfd):
    """The first outputs of three runs, and the bytes that it planned."""
    need(importlib.util.find_spec("tflite_micro"), "tflite-micro")
    from tflite_micro.python.tflite_micro import runtime

    graph = read_model(content).graphs[0]
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=4 << 20)
    rng, outputs = np.random.default_rng(0), []
    for _ in range(3):
        interpreter.set_input(random_inputs(rng, [graph.tensors[graph.inputs[0]]])[0], 0)
        interpreter.invoke()
        outputs.append(interpreter.get_output(0).copy())
    capfd.readouterr()
    interpreter.print_allocations()
    return outputs, int(re.search(r"head (\d+) bytes", "".join(capfd.readouterr()))[1])


@pytest.mark.parametrize("name", MODELS)
def test_an_exported_plan_runs_with_equal_outputs(name, capfd):
    original = model_path(name).read_bytes()
    exported = export_for_micro(read_model(original))
    (expected, before), (actual, after) = run_in_micro(original, capfd), run_in_micro(exported, capfd)
    np.testing.assert_array_equal(actual, expected)
    assert after <= (55_296 if name == "core/vww" else before)
    assert read_model(original).metadata.keys() < read_model(exported).metadata.keys()


def test_the_allowance_covers_the_records_of_the_core_models(tmp_path):
    device = tmp_path / "large.yaml"
    device.write_text("name: large\nruntime: tflm\nflash: 8 MiB\nmemory: [{name: sram, size: 8 MiB}]\n")
    rows = csv.DictReader(shared("models/manifest.csv").read_text().splitlines())
    for row in (row for row in rows if row["file"].startswith("core/") and row["tflm_total"]):
        plan = edgert.plan(shared(f"models/{row['file']}"), device=device)._plan
        assert plan.records_bytes >= int(row["tflm_total"]) - int(row["tflm_planned"]), row["file"]
        assert plan.working_bytes <= int(row["tflm_planned"])


def test_the_verdict_names_what_is_short(tmp_path):
    assert 55_296 < edgert.plan(model_path("core/vww"), device="rp2350").arena_bytes < 128 << 10
    with pytest.raises(edgert.BudgetError, match=r"TFLite Micro needs about .* largest region"):
        edgert.plan(model_path("core/mobilenet_v2"), device="stm32h743")
    device = tmp_path / "small.yaml"
    device.write_text("name: small\nruntime: tflm\nflash: 64 KiB\nmemory: [{name: sram, size: 1 MiB}]\n")
    with pytest.raises(edgert.BudgetError, match="65,536 of flash"):
        edgert.plan(model_path("core/vww"), device=device)


def test_a_microcontroller_plan_does_not_run_here():
    with pytest.raises(edgert.DeviceError, match="export-tflm"):
        edgert.Runner(model_path("core/kws"), device="rp2350")


def test_only_the_ethos_u_is_a_microcontrollers_accelerator():
    assert edgert.plan(model_path("refuse/ethos_u"), device="rp2350").arena_bytes
    with pytest.raises(edgert.UnsupportedError, match="Edge TPU"):
        edgert.plan(model_path("refuse/edgetpu"), device="rp2350")


def test_a_tensor_that_is_written_twice_is_refused():
    builder, x = Builder(), tensor((4,))
    builder.add("RESHAPE", [builder.add("RESHAPE", [x, constant([4])], tensor((4,))), constant([4])], x)
    with pytest.raises(edgert.ModelError, match="already has a value"):
        edgert.plan(builder.model([x], [x]), device="rp2350")
