"""The comparison finds the layer that is wrong, and blames no other."""

import math

import numpy as np
import pytest

from edgert.check.compare import compare, drift
from edgert.check.criteria import Rule, Tally, distance, end_to_end_rules
from edgert.check.inputs import InputMaker, Sample
from edgert.check.oracles import peer_oracle
from edgert.check.peer import Peer, PeerRefusal
from planner.graph import Model
from planner.tflite import read_model, write_model
from tests.edgert.check.harness import against, break_kernel, verdicts
from tests.edgert.check.test_faults import loop, weights
from tests.support.environment import model_path, peer
from tests.support.models import Builder, constant, tensor


def float_then_quantized(offset=0.25, step=3):
    builder = Builder()
    shifted = builder.add("ADD", [tensor([4000]), constant([offset])], tensor([4000]))
    stored = builder.add("QUANTIZE", [shifted], tensor([4000], "int8", 0.03))
    stepped = builder.add("ADD", [stored, constant([step], "int8", 0.03)], tensor([4000], "int8", 0.03))
    return builder.model([builder.add("DEQUANTIZE", [stepped], tensor([4000]))])


def test_a_wrong_layer_is_named_and_those_after_it_are_cleared():
    report = against(float_then_quantized(step=4), float_then_quantized())
    assert verdicts(report.layers) == ["equal", "equal", "differs", "equal"]
    assert report.describe_difference().startswith("operator 2 (ADD) differs on random input 1: ")


def test_a_float_beyond_the_tolerance_differs():
    report = against(float_then_quantized(offset=0.251), float_then_quantized())
    assert verdicts(report.layers) == ["differs", "equal", "equal", "equal"]


def test_a_close_float_that_rounds_otherwise_blames_no_quantized_layer():
    def optimised(_):
        return peer("tflite").open(float_then_quantized())

    report = against(float_then_quantized(offset=0.2502), float_then_quantized(), optimised=optimised)
    assert verdicts(report.layers) == ["close", "equal", "equal", "equal"]
    # Optimised kernels that equal the reference excuse nothing.
    assert report.describe_difference().startswith("output 0 of the real plan differs")


def test_outputs_may_be_as_far_off_as_the_optimised_kernels():
    def optimised(_):
        return peer("tflite").open(float_then_quantized(offset=0.3))

    report = against(float_then_quantized(offset=0.2502), float_then_quantized(), optimised=optimised)
    assert verdicts(report.outputs) == ["as close as the peer"]
    assert report.first_difference is None


def test_the_other_rounding_is_caught():
    path = model_path("core/ad01")
    model = read_model(path)
    report = compare(path, InputMaker(model).samples(20), peer_oracle(peer("litert"), model), rounding="tflite")
    assert report.first_difference.kind == "FULLY_CONNECTED"
    assert report.first_difference.worst.largest == 1


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("core/vww", Rule.EQUAL),
        ("wide/mcunet_v2", Rule.EQUAL),
        ("wide/okay_nabu", Rule.EQUAL),
        ("wide/vww_float", Rule.CLOSE),
        ("wide/blazeface_fp16", Rule.CLOSE),
        ("wide/kws_hybrid", Rule.LOOSE),
        ("wide/yamnet", Rule.LOOSE),
    ],
)
def test_the_rule_for_outputs(name, rule):
    model = read_model(model_path(name))
    assert {end_to_end_rules(model)[index] for index in model.graphs[0].outputs} == {rule}


@pytest.mark.parametrize(
    ("actual", "expected", "largest", "close"),
    [
        (np.int8([127]), np.int8([-128]), 255, False),
        (np.int64([2**60]), np.int64([2**60 + 1]), 1, False),
        (np.array(True), np.array(False), 1, False),
        (np.float32([0.5, 8192]), np.float32([0, 8192]), 0.5, True),
        (np.float32([1, 8192]), np.float32([0, 8192]), 1, False),
        (np.float32([2**-110]), np.float32([0]), 2**-110, True),
        (np.float32([2**-100]), np.float32([0]), 2**-100, False),
        (np.float32([np.nan, np.inf]), np.float32([np.nan, np.inf]), 0, True),
        (np.float32([1, np.inf]), np.float32([2, np.inf]), 1, False),
        (np.float32([np.nan]), np.float32([1]), math.inf, False),
        (np.int8([1]), np.int8([[1]]), math.inf, False),
        (np.int8([1]), np.uint8([1]), math.inf, False),
    ],
)
def test_distance(actual, expected, largest, close):
    found = distance(actual, expected)
    assert (found.largest, found.close) == (largest, close)


def test_close_is_not_enough_where_equal_is_asked():
    tally = Tally("0", "DEQUANTIZE", Rule.EQUAL)
    tally.add(0, [distance(np.float32([1.000001]), np.float32([1]))])
    assert tally.verdict == "differs"


@pytest.mark.parametrize(("error", "verdict"), [(0.01005, "as close as the peer"), (0.0102, "differs")])
def test_the_same_step_as_the_peers_is_allowed_with_other_last_bits(error, verdict):
    tally = Tally("0", "FULLY_CONNECTED", Rule.LOOSE)
    tally.peer_error = 0.01
    tally.add(0, [distance(np.float32([error, 1]), np.float32([0, 1]))])
    assert tally.verdict == verdict


def test_drift_of_the_default_kernels():
    model = read_model(model_path("core/resnet8"))
    report = drift(peer("litert"), model, InputMaker(model).samples(1))
    assert len(report.layers) == len(model.graphs[0].operators)
    assert max(tally.worst.largest for tally in report.layers) >= 1


def hybrid_layer(builder, source, made):
    return builder.add("FULLY_CONNECTED", [source, weights((16, 16)), None], made)


def remembering():
    """Reads what a hybrid layer made of the run before."""
    setup, builder = Builder(), Builder()
    handles = [each.add("VAR_HANDLE", [], tensor((), "resource"), shared_name="last") for each in (setup, builder)]
    setup.add("ASSIGN_VARIABLE", [handles[0], constant(np.zeros((1, 16), np.float32))], [])
    builder.add("CALL_ONCE", [], [], init_subgraph_index=1)
    last = builder.add("READ_VARIABLE", [handles[1]], tensor([1, 16]))
    copy = builder.add("NEG", [last], tensor([1, 16]))
    builder.add("ASSIGN_VARIABLE", [handles[1], hybrid_layer(builder, tensor([1, 16]), tensor([1, 16]))], [])
    return write_model(Model((builder.graph([copy]), setup.graph([]))))


def test_a_wrong_run_counts_in_a_layer_that_cannot_run_alone(monkeypatch):
    content = remembering()
    assert against(content, content).first_difference is None
    break_kernel(monkeypatch, "READ_VARIABLE", lambda array: array * np.float32(1.01))
    tally = against(content, content).first_difference
    assert (tally.kind, tally.rule, tally.runs, tally.failure[0]) == ("READ_VARIABLE", Rule.LOOSE, 5, 1)


def test_such_a_layer_may_be_as_far_off_as_the_optimised_kernels(monkeypatch):
    def optimised(copy):
        run = peer("tflite").open(copy)
        return lambda inputs: [array * np.float32(1.02) for array in run(inputs)]

    break_kernel(monkeypatch, "READ_VARIABLE", lambda array: array * np.float32(1.01))
    report = against(remembering(), remembering(), optimised=optimised)
    assert report.layers[0].verdict == "as close as the peer"


def test_only_the_subgraphs_that_an_operator_calls_decide_its_rule():
    model = read_model(loop(lambda b, x, y: [b.add("ADD", [x, y], tensor([2])), y]))
    other = Builder()
    model = Model((*model.graphs, other.graph([hybrid_layer(other, tensor([1, 16]), tensor([1, 16]))])))
    assert end_to_end_rules(model)[model.graphs[0].outputs[0]] == Rule.CLOSE


def test_a_peer_that_never_returns_is_stopped_and_starts_again():
    content = model_path("graphs/nested_while").read_bytes()
    impatient = Peer("tflite", peer("tflite").python, timeout=1)
    try:
        with pytest.raises(PeerRefusal, match="no answer within 1 s"):
            impatient.run(content, [[np.array(0, np.float32)]])
        impatient.timeout = None
        samples = [Sample("two", [np.array(2, np.float32)])]
        assert compare(content, samples, peer_oracle(impatient, read_model(content))).first_difference is None
    finally:
        impatient.close()
