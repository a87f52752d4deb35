"""The fuzzer tells a refusal by a check from an accident that only looks like one."""

from dataclasses import replace

import numpy as np
import pytest

import edgert
from edgert.backends.numpy.kernel import KERNELS, all_kernels
from planner.ops import all_facts
from planner.tflite import read_model, write_model
from planner.tflite.schema import OPERATOR_CODES
from tests.fuzz import cases
from tests.fuzz.mutants import corpus
from tests.ops import test_recurrent
from tests.support.models import single, tensor

ACCIDENTS = [AssertionError, AttributeError, TypeError, IndexError, ZeroDivisionError, ValueError]
# With an open extent, lowering adds advice to an error and raises it anew.
NEGATION = single("NEG", [tensor((1, 3), signature=(-1, 3))], tensor(()))


def raising(error):
    def function(*arguments):
        raise error

    return function


def outcome(monkeypatch, folder):
    monkeypatch.setattr(cases, "_load", lambda rng, folder: edgert.Runner(NEGATION, backend="numpy"))
    return cases.try_case(0, folder)


def break_negation(monkeypatch, stage, error):
    if stage == "shapes":
        monkeypatch.setitem(all_facts(), "NEG", all_facts()["NEG"]._replace(shapes=raising(error)))
    else:
        prepare = raising(error) if stage == "prepare" else lambda node, context: raising(error)
        monkeypatch.setitem(KERNELS, "NEG", all_kernels()["NEG"]._replace(prepare=prepare))


@pytest.mark.parametrize("stage", ["shapes", "prepare", "run"])
@pytest.mark.parametrize("accident", ACCIDENTS)
def test_an_accident_is_a_finding(accident, stage, monkeypatch, tmp_path):
    break_negation(monkeypatch, stage, accident("tripped"))
    with pytest.raises(accident, match="tripped"):
        outcome(monkeypatch, tmp_path)


@pytest.mark.parametrize("stage", ["shapes", "prepare", "run"])
def test_a_check_is_a_refusal(stage, monkeypatch, tmp_path):
    break_negation(monkeypatch, stage, edgert.ModelError("checked"))
    assert outcome(monkeypatch, tmp_path) == "refused"


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_a_custom_operator_s_accident_names_the_operator(accident, monkeypatch):
    for registry in (all_facts(), KERNELS):
        monkeypatch.setitem(registry, "Trips", None)  # so that it is removed afterwards
    edgert.register_operator("Trips", lambda shapes, options: shapes, raising(accident("tripped")))
    runner = edgert.Runner(single("Trips", [tensor((2,))], tensor(()), custom_options=b""))
    with pytest.raises(edgert.ModelError, match=r"\(Trips\).*tripped") as refused:
        runner.run(np.zeros(2, np.float32))
    assert isinstance(refused.value.__cause__, accident)


def test_the_corpus_has_every_built_in_operator():
    kinds = {op.kind for model in corpus() for graph in read_model(model).graphs for op in graph.operators}
    assert [kind for kind in all_facts() if kind in OPERATOR_CODES and kind not in kinds] == []


@pytest.mark.parametrize("shape", [(3,), (2, 1, 3)])
@pytest.mark.parametrize("device", ["rpi4", "rp2350"])
def test_a_check_refuses_a_recurrent_input_of_the_wrong_rank(device, shape):
    model = read_model(test_recurrent.lstm_case(int(len(shape) == 1)))
    graph = model.graphs[0]
    tensors = (replace(t, shape=shape) if at in graph.inputs else t for at, t in enumerate(graph.tensors))
    graph = replace(graph, tensors=tuple(tensors))
    with pytest.raises(edgert.Error) as refused:
        cases.summarize(cases.details(edgert.plan(write_model(replace(model, graphs=(graph,))), device=device)))
    assert cases.tripped_over(refused.value) is None


def test_the_first_cases_run_or_are_refused(tmp_path):
    assert {cases.try_case(seed, tmp_path) for seed in range(200)} >= {"ran", "refused"}
