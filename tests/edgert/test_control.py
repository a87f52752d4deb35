"""State, control flow and signatures."""

import _thread
import threading

import numpy as np
import pytest

import edgert
from planner import limits
from planner.graph import Model
from planner.tflite import write_model
from tests.support.compare import assert_agrees, references
from tests.support.environment import model_path
from tests.support.models import Builder, constant, random_inputs, tensor


def number():
    return tensor((), "int32")


def vector():
    return tensor((2,), signature=(-1,))


def graph(inputs, make):
    builder = Builder()
    return builder.graph(make(builder, *inputs), inputs)


def loop(step):
    """Applies `step` to a vector n times. The count and a constant pass through the loop unchanged."""

    def main(b, n, x):
        results = [number(), number(), vector(), tensor((2,))]
        b.add("WHILE", [constant(0), n, x, constant([1.0, 2.0])], results, cond_subgraph_index=1, body_subgraph_index=2)
        return [b.add("NEG", [results[2]], vector()), results[0], results[1]]

    def values():
        return [number(), number(), vector(), tensor((2,))]

    cond = graph(values(), lambda b, i, n, x, c: [b.add("LESS", [i, n], tensor((), "bool"))])
    body = graph(values(), lambda b, i, n, x, c: [b.add("ADD", [i, constant(1)], number()), n, step(b, x, c), c])
    return write_model(Model((graph([number(), vector()], main), cond, body)))


ADDING = loop(lambda b, x, c: b.add("ADD", [b.add("MUL", [x, c], vector()), c], vector()))
GROWING = loop(lambda b, x, c: b.add("CONCATENATION", [x, c], vector(), axis=0))
X = np.array([3, 5], np.float32)


def branching(other):
    def main(b, flag, x):
        return [b.add("IF", [flag, x], vector(), then_subgraph_index=1, else_subgraph_index=2)]

    then = graph([vector()], lambda b, x: [b.add("NEG", [x], vector())])
    return write_model(Model((graph([tensor((1,), "bool"), vector()], main), then, graph([vector()], other))))


def assert_like_the_peers(model, runs):
    runner = edgert.Runner(model)
    for inputs, expected in zip(runs, references(model, runs)["litert"], strict=True):
        for actual, wanted in zip(runner.run(*inputs), expected, strict=True):
            assert_agrees(actual, wanted)


@pytest.mark.parametrize("model", [ADDING, GROWING], ids=["static", "growing"])
def test_loops(model):
    assert_like_the_peers(model, [[np.array(count, np.int32), X] for count in (1, 2, 5, 6)])
    assert [result.tolist() for result in edgert.Runner(model).run(0, X)] == [[-3, -5], 0, 0]


def test_a_static_loop_works_inside_the_arena():
    assert edgert.Runner(ADDING, budget=edgert.plan(ADDING).arena_bytes).run(3, X)[0].tolist() == [-6, -54]


def test_a_growing_loop_stops_at_the_budget():
    runner = edgert.Runner(GROWING, budget="4 KiB")
    with pytest.raises(edgert.BudgetError):
        runner.run(10**6, X)
    assert runner.run(100, X)[0].shape == (202,)


@pytest.mark.parametrize(
    "other",
    [lambda b, x: [x], lambda b, x: [b.add("CONCATENATION", [x, x], vector(), axis=0)]],
    ids=["same shape", "another shape"],
)
def test_branches(other):
    assert_like_the_peers(branching(other), [[np.array([flag]), X] for flag in (True, False, True)])


def test_max_iterations_and_ctrl_c_stop_an_endless_loop():
    path = model_path("graphs/nested_while")
    with pytest.raises(edgert.InputError, match=r"WHILE.*max_iterations=50"):
        edgert.Runner(path, max_iterations=50).run(0.0)
    runner = edgert.Runner(path)
    expected = runner.run(1.0)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        runner.run(0.0)
    assert runner.run(1.0) == expected


def test_max_iterations_allows_exactly_that_many():
    assert edgert.Runner(ADDING, max_iterations=3).run(3, X)[1] == 3


def nested(depth, calls):
    def level(callee):
        def make(b, flag, x):
            for _ in range(calls):
                x = b.add("IF", [flag, flag, x], vector(), then_subgraph_index=callee, else_subgraph_index=depth)
            return [x]

        return graph([tensor((1,), "bool"), vector()], make)

    last = graph([tensor((1,), "bool"), vector()], lambda b, flag, x: [b.add("NEG", [x], vector())])
    return write_model(Model((*(level(n + 1) for n in range(depth)), last)))


def test_nesting_has_limits():
    assert edgert.Runner(nested(limits.NESTING - 1, 1)).run([True], X)[0].tolist() == [-3, -5]
    with pytest.raises(edgert.ModelError, match="nest"):
        edgert.plan(nested(limits.NESTING + 2, 1))
    with pytest.raises(edgert.ModelError, match="limit"):
        edgert.plan(nested(12, 4))


def test_signatures_are_chosen_by_name():
    path = model_path("graphs/multi_signatures")
    x, runner = np.array([2], np.float32), edgert.Runner(path, signature="sub")
    assert [spec.name for spec in runner.inputs] == ["x"]
    assert (runner.run(x=x)[0], runner.run(x, signature="add")[0], runner.run(x)[0]) == (-1, 4, -1)
    with pytest.raises(edgert.InputError, match="it has 'add', 'sub'"):
        runner.run(x, signature="mul")


STATEFUL = ["wide/okay_nabu", "wide/dtln_int8", "graphs/call_once_mul"]


def stream(runner, runs=8):
    rng = np.random.default_rng(0)
    for _ in range(runs):
        yield runner.run(*random_inputs(rng, runner.inputs))[0].tolist()


def state_after(runner):
    return list(stream(runner)), runner._open().arena.state.tobytes()


@pytest.mark.parametrize("name", STATEFUL)
def test_state_survives_until_reset(name):
    runner = edgert.Runner(model_path(name))
    fresh = runner._open().arena.state.tobytes()
    first = state_after(runner)
    assert first[1] != fresh
    assert state_after(runner.workspace()) == first
    runner.reset()
    assert state_after(runner) == first
    with pytest.raises(edgert.InputError, match="stateful"):
        runner.submit()


def test_models_that_share_an_arena_keep_their_own_state():
    paths = [model_path(name) for name in (*STATEFUL, "wide/lstm_int8", "core/kws")]
    plans = [edgert.plan(path) for path in paths]
    arena = edgert.arena_for(*plans)
    assert len(arena) == max(plan.arena_bytes for plan in plans)
    sharing = [edgert.Runner(path, plan=plan, arena=arena) for path, plan in zip(paths, plans, strict=True)]
    with pytest.raises(edgert.InputError, match="already running"):
        sharing[-1].run(np.zeros((1, 49, 10, 1), np.int8), debug=lambda op, outputs: sharing[0].reset())
    in_turn = zip(*(stream(runner) for runner in sharing), strict=True)
    assert list(in_turn) == list(zip(*(stream(edgert.Runner(path)) for path in paths), strict=True))
