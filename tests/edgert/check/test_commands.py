"""`edgert check`, `edgert bench` and the benchmark script, as people call them."""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from edgert.check.oracles import peer_oracle
from edgert.cli import check, main
from tests.support.environment import ROOT, model_path, need, peer

DEMO = str(ROOT / "examples/shapes.tflite")
PICTURE = str(ROOT / "examples/circle.png")


@pytest.fixture
def command(capsys):
    def run(*words, status=0):
        assert main([*map(str, words), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("rounding", ["tflite", "litert"])
def test_check_takes_the_rounding_of_its_peer(command, rounding):
    answer = command("check", DEMO, PICTURE, "--runs", 1, "--peer-python", peer(rounding).python, "--goal", "memory")
    assert (answer["matches"], answer["rounding"], answer["first_difference"]) == (True, rounding, None)
    assert answer["runs"][:2] == [PICTURE, "random input 1"]
    assert {row["verdict"] for row in answer["layers"] + answer["outputs"]} == {"equal"}


def test_check_names_the_first_layer_that_differs(monkeypatch, capsys):
    def spoiled(found, model, signature):
        oracle, (index,) = peer_oracle(found, model, signature), model.graphs[0].operators[1].outputs

        def values(inputs):
            answers = oracle.values(inputs)
            return answers | {index: answers[index] ^ 1}

        return oracle._replace(values=values)

    monkeypatch.setattr(check, "peer_oracle", spoiled)
    assert main(["check", DEMO, "--peer-python", peer("tflite").python]) == 1
    assert "First difference: operator 1 (" in capsys.readouterr().out


def test_check_leaves_out_an_input_that_loops_for_ever(command, tmp_path):
    np.save(tmp_path / "zero.npy", np.float32(0))
    words = ("--max-iterations", 500, "--peer-python", peer("tflite").python)
    answer = command("check", model_path("graphs/nested_while"), tmp_path / "zero.npy", *words)
    assert answer["matches"]
    assert "max_iterations=500" in answer["left_out"][str(tmp_path / "zero.npy")]


def test_check_without_a_peer_points_to_the_extra(command, tmp_path):
    assert "edgert[check]" in command("check", DEMO, "--peer-python", tmp_path / "python", status=2)["error"]


def test_check_says_when_no_peer_runs_the_model(command):
    answer = command("check", model_path("wide/keyword_svdf"), "--peer-python", peer("tflite").python, status=2)
    assert "only TFLite Micro" in answer["error"]


def test_check_shows_the_drift_of_the_default_kernels(capsys):
    words = ["--against", "default", "--peer-python", peer("litert").python]
    assert main(["check", str(model_path("core/resnet8")), *words]) == 0
    assert "of 16 layers drift, from operator" in capsys.readouterr().out


def test_check_against_tosa_needs_no_peer(command, tmp_path):
    need(find_spec("tosa_reference_model"), "tosa-tools")
    answer = command("check", DEMO, "--against", "tosa", "--runs", 1, "--peer-python", tmp_path / "python")
    assert answer["matches"]
    convolutions = {row["id"] for row in answer["layers"] if row["kind"] == "CONV_2D"}
    assert set() < convolutions <= set(answer["tosa_operators"])


def test_bench_profiles_and_traces_under_the_ids_of_the_plan(command, tmp_path):
    words = ("--goal", "memory", "--seconds", 0, "--profile", "--trace", tmp_path / "trace.json", "--no-peer")
    answer = command("bench", DEMO, *words)
    operators = answer["operators"]
    planned = {row["id"]: row for row in command("plan", DEMO, "--goal", "memory")["operators"]}
    assert all(row[key] == planned[row["id"]][key] for row in operators for key in ("kind", "macs", "steps"))
    assert sum(row["share"] for row in operators) == pytest.approx(1)
    assert all("stride_w" in row["options"] for row in operators if row["kind"] == "CONV_2D")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event["args"]["id"] for event in events if event["ph"] == "X"]
    assert {name: slices.count(name) for name in slices} == {row["id"]: row["steps"] for row in operators}
    assert (answer["runs"], answer["peers"]) == (1, [])


def test_bench_beside_a_peer(command):
    answer = command("bench", DEMO, "--seconds", 0, "--backend", "numpy", "--peer-python", peer("tflite").python)
    assert answer["isa"] is None
    assert [row["kernels"] for row in answer["peers"]] == ["default", "no-delegate", "reference"]
    assert all(row["ratio"] == row["median_ms"] / answer["median_ms"] for row in answer["peers"])


def test_bench_goes_on_when_the_peer_refuses(capsys):
    words = ["--seconds", "0", "--peer-python", peer("tflite").python]
    assert main(["bench", str(model_path("core/person_detect")), *words]) == 0
    assert "tflite_runtime cannot run this model" in capsys.readouterr().out


@pytest.mark.parametrize("seconds", ["-1", "nan", "long"])
def test_bench_refuses_a_bad_time(command, seconds):
    assert "not a number of seconds" in command("bench", DEMO, f"--seconds={seconds}", status=2)["error"]


def test_the_benchmark_script():
    peer("litert")
    model_path("core/ad01")
    words = [DEMO, "ad01", "person_detect", "--seconds", "0", "--layers", "--json"]
    done = subprocess.run([sys.executable, ROOT / "scripts/benchmark.py", *words], capture_output=True, check=True)
    answer = json.loads(done.stdout)
    demo, small, refused = answer["models"]
    assert "skipped" in refused
    assert demo["spread"][0] <= demo["ratio"] <= demo["spread"][1]
    assert answer["means"]["quantized"]["geometric_mean"] == pytest.approx((demo["ratio"] * small["ratio"]) ** 0.5)
    assert all((layer["of_peak"] is None) == (layer["macs"] == 0) for layer in demo["layers"])
