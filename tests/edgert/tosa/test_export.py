"""`edgert export --tosa`."""

import json
import subprocess
from importlib.resources import files

import numpy as np
import pytest

import edgert
from edgert.backends.tosa import tools
from edgert.cli import main
from tests.ops.test_convolution import conv_case
from tests.support.environment import ROOT, model_path
from tests.support.models import Builder, constant, random_inputs, tensor


def assert_exports(model, target, capsys):
    assert main(["export", str(model), "--tosa", str(target), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["bytes"] == target.stat().st_size
    runner = edgert.Runner(model, backend="numpy")
    inputs = random_inputs(np.random.default_rng(0), runner.inputs)
    results = tools.run(target.read_bytes(), [array.view(np.int8) for array in inputs])
    assert [result.tobytes() for result in results] == [output.tobytes() for output in runner.run(*inputs)]


@pytest.mark.parametrize("name", ["ad01", "kws", "micro_speech", "mobilenet_v1_uint8", "mobilenet_v2_torch"])
def test_the_file_gives_the_model_s_outputs(name, tmp_path, capsys):
    assert_exports(model_path(f"core/{name}"), tmp_path / "out.tosa", capsys)


def test_outputs_that_repeat_or_are_inputs_or_constants(tmp_path, capsys):
    builder, x = Builder(), tensor((2, 3), "uint8", 0.1, 9)
    y = builder.add("ADD", [x, x], tensor((), "uint8", 0.2, 9))
    (tmp_path / "model.tflite").write_bytes(builder.model([y, x, y, constant([1, 200], "uint8", 0.1)], [x]))
    assert_exports(tmp_path / "model.tflite", tmp_path / "out.tosa", capsys)


def test_the_version_is_no_draft(tmp_path):
    from tosa_tools.tosa_serializer import TosaSerializer

    assert main(["export", str(ROOT / "examples/shapes.tflite"), "--tosa", str(tmp_path / "out.tosa")]) == 0
    reader = TosaSerializer()
    assert reader.deserializeFlatbuffer((tmp_path / "out.tosa").read_bytes())
    assert reader.getGraphTosaVersion().to_string() == "1.0.0"


@pytest.mark.parametrize("name", ["resnet8", "mobilenet_v1_uint8"])
def test_arm_s_validator_accepts_the_stated_profile(name, tmp_path):
    programs, target, text = files("tosa_tools") / "bin", tmp_path / "out.tosa", tmp_path / "out.mlir"
    assert main(["export", str(model_path(f"core/{name}")), "--tosa", str(target)]) == 0
    subprocess.run([programs / "tosa-translate", "--deserialize", target, "-o", text], check=True)
    profile = "--tosa-attach-target=specification_version=1.0 level=8k profiles=pro_int extensions=doubleround"
    validate = "--tosa-validate=strict-op-spec-alignment"
    assert subprocess.run([programs / "tosa-opt", text, profile, validate, "-o", tmp_path / "checked"]).returncode == 0


def test_unsupported_operators_are_listed_and_nothing_is_written(tmp_path, capsys):
    model, target = tmp_path / "model.tflite", tmp_path / "out.tosa"
    model.write_bytes(conv_case(0, "float32"))
    target.write_bytes(b"earlier")
    assert main(["export", str(model), "--tosa", str(target)]) == 1
    assert "CONV_2D" in capsys.readouterr().out
    assert main(["export", str(model), "--tosa", str(target), "--json"]) == 1
    (refused,) = json.loads(capsys.readouterr().out)["unsupported"]
    assert refused["id"] == "0" and "float32" in refused["reason"]
    assert target.read_bytes() == b"earlier"


@pytest.mark.parametrize("words", [["model.tflite"], ["absent/out.tosa"], ["out.tosa", "--goal", "memory"]])
def test_bad_arguments(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.tflite").write_bytes(conv_case(0, "int8"))
    assert main(["export", "model.tflite", "--tosa", *words]) == 2
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [conv_case(0, "int8")]
