"""Rounding raises no alarm where terms cancel or a network magnifies it, and a wrong kernel there still does."""

import numpy as np
import pytest

import edgert
from edgert.check.copies import Alone, Case
from edgert.check.criteria import TOLERANCE
from edgert.check.oracles import every_layer
from edgert.check.rounding import rounding_bound
from edgert.planning import details
from planner.tflite import read_model
from tests.edgert.check.harness import against, break_kernel, verdicts
from tests.edgert.check.test_faults import loop
from tests.support.environment import peer
from tests.support.models import Builder, constant, single, tensor

WINDOW = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
ONES = np.ones((1, 8, 8, 16), np.float32)


def balanced(shape, axes):
    """Values of about 1, whose sums over `axes` are zero but for rounding."""
    values = np.random.default_rng(0).standard_normal(shape)
    return (values - values.mean(axes, keepdims=True)).astype(np.float32)


def layer(kind, source, *operands, **options):
    return single(kind, [tensor(source.shape), *operands], tensor([]), **options), source


def weighted(kind, source, shape, axes, **options):
    channels = shape[-1 if kind == "DEPTHWISE_CONV_2D" else 0]
    return layer(kind, source, constant(balanced(shape, axes)), constant(np.zeros(channels, np.float32)), **options)


CANCELLING = {
    "MEAN": layer("MEAN", balanced((1, 40, 64), 2), constant([2])),
    "SUM": layer("SUM", balanced((1, 40, 64), 2), constant([2])),
    "AVERAGE_POOL_2D": layer(
        "AVERAGE_POOL_2D", balanced(ONES.shape, (1, 2)), filter_height=8, filter_width=8, **WINDOW
    ),
    "CONV_2D": weighted("CONV_2D", ONES * 0.7, (8, 3, 3, 16), (1, 2, 3), fused_activation_function="RELU", **WINDOW),
    "DEPTHWISE_CONV_2D": weighted("DEPTHWISE_CONV_2D", ONES * 0.7, (1, 7, 7, 16), (1, 2), depth_multiplier=1, **WINDOW),
    "FULLY_CONNECTED": weighted("FULLY_CONNECTED", ONES[0, 0] * 0.7, (8, 128), 1),
    "BATCH_MATMUL": layer("BATCH_MATMUL", ONES[0].reshape(2, 8, 64) * 0.7, constant(balanced((64, 8), 0))),
    "GELU": layer("GELU", np.linspace(-4.1, -4, 64, dtype=np.float32), approximate=True),
}


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("kind", CANCELLING)
def test_a_result_near_zero_raises_no_alarm(kind, backend):
    content, source = CANCELLING[kind]
    assert against(content, content, [source], backend=backend).describe_difference() is None


@pytest.mark.parametrize("kind", CANCELLING)
def test_one_rounding_of_a_term_passes_and_an_error_of_1e_3_of_a_term_does_not(monkeypatch, kind):
    content, source = CANCELLING[kind]
    term = np.float32(1 / 64 if kind in ("MEAN", "AVERAGE_POOL_2D") else 1)
    for error, verdict in ((1e-7, "within rounding"), (1e-3, "differs")):
        with monkeypatch.context() as patch:
            break_kernel(patch, kind, lambda array, error=error: array + term * np.float32(error))
            assert verdicts(against(content, content, [source]).layers) == [verdict]


def test_large_terms_in_one_result_allow_nothing_in_another(monkeypatch):
    content, source = CANCELLING["SUM"]
    source = source * np.float32([1e-4] + [1] * 39)[:, None]
    break_kernel(monkeypatch, "SUM", lambda array: array + np.float32(1e-6))
    assert verdicts(against(content, content, [source]).layers) == ["differs"]


@pytest.mark.parametrize("depth", [16, 1024, 16384])
def test_the_bound_is_below_the_tolerance_where_nothing_cancels(depth):
    rng = np.random.default_rng(0)
    operands = [constant(rng.standard_normal(shape), "float32") for shape in ((64, depth), (64, depth))]
    model = read_model(single("FULLY_CONNECTED", [*operands, None], tensor([64, 64])))
    case = Case(model, model.graphs[0].node(model.graphs[0].operators[0]), (0,))
    reference = Alone(peer("tflite").open)
    (expected,) = reference(case)
    assert rounding_bound(case, expected, reference).max() < TOLERANCE * np.abs(expected).max()


def magnified(builder, x, offset):
    """(x + offset - 1) * 1000, which for x near 1 magnifies the last bits of the sum."""
    shifted = builder.add("ADD", [x, constant([offset])], tensor([2]))
    small = builder.add("SUB", [shifted, constant([1.0])], tensor([2]))
    return builder.add("MUL", [small, constant([1000.0])], tensor([2]))


def magnifier(offset):
    builder = Builder()
    return builder.model([magnified(builder, tensor([2]), offset)])


NEAR_ONE = [np.float32([1, 1.0001])]


def test_an_output_may_magnify_the_rounding_of_layers_that_match():
    report = against(magnifier(1e-6), magnifier(0.0), NEAR_ONE)
    assert verdicts(report.layers + report.outputs) == ["close", "equal", "equal", "rounding grows"]
    report = against(magnifier(1e-3), magnifier(0.0), NEAR_ONE)
    assert verdicts(report.layers + report.outputs) == ["differs", "equal", "equal", "differs"]


def test_a_layer_that_is_right_only_when_it_runs_alone_is_not_put_down_to_drift(monkeypatch):
    break_kernel(monkeypatch, "MUL", lambda array: array * 2, alone=False)
    report = against(magnifier(1e-6), magnifier(0.0), NEAR_ONE)
    assert verdicts(report.layers + report.outputs) == ["close", "equal", "differs", "differs"]


@pytest.mark.parametrize("offset", [0.0, 1e-6])
def test_a_plan_that_strays_from_its_layers_differs(monkeypatch, offset):
    run = edgert.Runner.run

    def stray(self, *inputs):
        is_whole = len(details(self.plan).model.graphs[0].operators) > 1
        return [output + np.float32(0.01 * is_whole) for output in run(self, *inputs)]

    monkeypatch.setattr(edgert.Runner, "run", stray)
    found = against(magnifier(offset), magnifier(0.0), NEAR_ONE).describe_difference()
    assert found.startswith("output 0 of the real plan differs")
    assert found.endswith("although every layer matches")


@pytest.mark.parametrize(("error", "verdict"), [(1e-6, "rounding grows"), (1e-3, "differs")])
def test_a_loop_is_judged_by_the_layers_of_its_body(error, verdict):
    """In every copy that the peer loads, the offset in the body is changed to `error`."""

    def altered(content, kernels="BUILTIN_REF"):
        return peer("tflite").open(content.replace(np.float32(2**-30).tobytes(), np.float32(error).tobytes()), kernels)

    content = loop(lambda b, x, y: [magnified(b, y, 2.0**-30), y])
    values = every_layer(altered, read_model(content))
    report = against(content, content, NEAR_ONE * 2, values=values, reference=altered)
    assert verdicts(report.layers) == [verdict]
