"""The comparison finds the layer that is wrong, and blames no other."""

import math

import numpy as np
import pytest

from edgert.check.compare import compare, drift
from edgert.check.criteria import Rule, Tally, distance, end_to_end_rules
from edgert.check.inputs import InputMaker, Sample
from edgert.check.oracles import peer_oracle
from edgert.check.peer import Peer, PeerRefusal
from planner.tflite import read_model
from tests.support.environment import model_path, peer
from tests.support.models import Builder, constant, single, tensor


def verdicts(tallies):
    return [tally.verdict for tally in tallies]


def float_then_quantized(offset=0.25, step=3):
    builder = Builder()
    shifted = builder.add("ADD", [tensor([4000]), constant([offset])], tensor([4000]))
    stored = builder.add("QUANTIZE", [shifted], tensor([4000], "int8", 0.03))
    stepped = builder.add("ADD", [stored, constant([step], "int8", 0.03)], tensor([4000], "int8", 0.03))
    return builder.model([builder.add("DEQUANTIZE", [stepped], tensor([4000]))])


def against(ours, theirs, **changes):
    """Compares one model with the peer's results for another."""
    model = read_model(theirs)
    return compare(ours, InputMaker(model).samples(2), peer_oracle(peer("tflite"), model)._replace(**changes))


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


def test_drift_of_the_default_kernels():
    model = read_model(model_path("core/resnet8"))
    report = drift(peer("litert"), model, InputMaker(model).samples(1))
    assert len(report.layers) == len(model.graphs[0].operators)
    assert max(tally.worst.largest for tally in report.layers) >= 1


def test_inputs_that_are_indices_stay_in_range():
    content = single("GATHER", [constant(np.ones((5, 7), np.float32)), tensor([300], "int32")], tensor([]), axis=1)
    samples = InputMaker(read_model(content)).samples(1)
    assert [sorted(set(sample.inputs[0].tolist())) for sample in samples] == [list(range(7)), [0], [6], [0, 6]]


def test_the_seed_decides_the_inputs():
    model = read_model(float_then_quantized())
    first, again, other = (InputMaker(model, seed).random()[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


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
