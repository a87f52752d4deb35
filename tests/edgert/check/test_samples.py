"""Made-up inputs are ones that the model takes, and cover as much of that range as can be found."""

import numpy as np
import pytest

import edgert
from edgert.check.inputs import InputMaker
from edgert.check.samples import choose_samples
from planner.tflite import read_model
from tests.edgert.check.test_faults import loop
from tests.support.environment import model_path
from tests.support.models import Builder, constant, single, tensor


def table(rows):
    return constant(np.arange(rows, dtype=np.float32))


def ids(type="int32"):
    return tensor([300], type, name="ids")


def shifted_lookup(offset, rows, type="int32"):
    builder = Builder()
    indices = builder.add("ADD", [ids(type), constant([offset], type)], tensor([300], type))
    if type != "int32":
        indices = builder.add("CAST", [indices], tensor([300], "int32"))
    return builder.model([builder.add("GATHER", [table(rows), indices], tensor([300]))])


def lookups(step, type, *sizes):
    builder = Builder()
    indices = builder.add(step, [ids(type), *[constant(0)] * (step == "MAXIMUM")], tensor([300], "int32"))
    return builder.model([builder.add("GATHER", [table(rows), indices], tensor([300])) for rows in sizes])


def chosen(source, **keywords):
    with edgert.Runner(source, max_iterations=100, **keywords) as runner:
        choice = choose_samples(runner, 0, lambda maker: maker.samples(2))
        for sample in choice.samples:
            runner.run(*sample.inputs)
    assert (len(choice.samples), choice.left_out) == (5, {})
    return choice


def span(samples):
    values = np.concatenate([sample.inputs[0].ravel() for sample in samples])
    return values.min(), values.max()


def test_inputs_that_are_indices_stay_in_range():
    content = single("GATHER", [constant(np.ones((5, 7), np.float32)), ids()], tensor([]), axis=1)
    samples = InputMaker(read_model(content)).samples(1)
    assert [sorted(set(sample.inputs[0].tolist())) for sample in samples] == [list(range(7)), [0], [6], [0, 6]]


@pytest.mark.parametrize(
    ("content", "highest"),
    [
        (lookups("MAXIMUM", "int32", 16), 15),
        (lookups("CAST", "float32", 900, 9), 8),
        (lookups("CAST", "int8", 900), 127),
    ],
    ids=["clamped", "two tables", "narrow type"],
)
def test_limits_that_the_graph_shows_are_used_in_full(content, highest):
    choice = chosen(content)
    assert (span(choice.samples), choice.narrowed) == ((0, highest), None)


def lookup_in_a_loop(b, x, y):
    return [b.add("GATHER", [constant(np.arange(30, dtype=np.int32)[::-1]), x], ids()), y]


def sliced():
    return single("SLICE", [table(5), tensor([1], "int32"), constant([4])], tensor([4]))


@pytest.mark.parametrize(
    ("content", "values"),
    [
        (shifted_lookup(3, 20), (0, 12)),
        (shifted_lookup(-1, 20), (1, 12)),
        (shifted_lookup(0.5, 2, "float32"), (0, 1)),
        (loop(lookup_in_a_loop, ids), (0, 25)),
        (sliced(), (0, 1)),
        (single("SEGMENT_SUM", [table(300), ids()], tensor([])), (1, 1)),
    ],
    ids=["offset", "from one", "float", "in a loop", "start of a slice", "sorted"],
)
def test_other_limits_are_found_by_trial(content, values):
    choice = chosen(content)
    assert span(choice.samples) == values
    assert f"takes values from {values[0]} to {values[1]}" in choice.narrowed


@pytest.mark.parametrize("signature", ["decode", "encode"])
def test_a_real_codebook(signature):
    assert chosen(model_path("field/lyra_quantizer"), signature=signature).narrowed is None


def test_the_seed_decides_the_inputs():
    model = read_model(single("NEG", [tensor([40])], tensor([40])))
    first, again, other = (InputMaker(model, seed).random()[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
