"""The verifier rejects plans that are broken on purpose, and passes none that computes anything else."""

from dataclasses import replace

import numpy as np
import pytest

import edgert
from edgert.backends.registry import make_backends
from edgert.planning import details
from edgert.runtime.model import open_model
from planner.plan.steps import Block
from planner.plan.verify import InvalidPlan, verify
from tests.support.models import random_inputs
from tests.support.networks import Network, random_network


def with_layout(plan, **changes):
    return replace(plan, graphs=(plan.main._replace(layout=plan.main.layout._replace(**changes)),))


def check(plan):
    verify(plan, [backend.capabilities for backend in make_backends(plan.backends, plan.options)])


@pytest.fixture(scope="module")
def plan():
    net = Network(0)
    x = net.conv(net.activation((1, 32, 32, 4)), 8, 3)
    x = net.pointwise("ADD", x, net.conv(net.depthwise(net.conv(x, 32)), 8))
    x = net.reshape(net.mean(x), (1, 2, 1, 4))
    return details(edgert.plan(net.model([net.conv(x, 4)]), device="rpi4", goal="memory"))


def moved(plan, op, **changes):
    """With the output of the operator at one position in another place."""
    index, addresses = plan.main.graph.operators[op].outputs[0], plan.main.layout.addresses
    return with_layout(plan, addresses={**addresses, index: addresses[index]._replace(**changes)})


def address(plan, op):
    return plan.main.layout.addresses[plan.main.graph.operators[op].outputs[0]]


def first_chain(plan, change):
    first, *rest = plan.main.layout.chains
    return with_layout(plan, chains=(tuple(change(list(first))), *rest))


BREAKS = {
    "overlaps itself": lambda plan: moved(moved(plan, 1, offset=0), 0, offset=0),
    "which its ring lacks": lambda plan: moved(plan, 1, ring=address(plan, 1).ring - 1),
    "passes the end of the arena": lambda plan: with_layout(plan, sizes={"host": plan.working_bytes - 16}),
    "view of the wrong bytes": lambda plan: moved(plan, 6, offset=address(plan, 6).offset ^ 16),
    "writes to an input": lambda plan: moved(plan, 1, base=2, offset=0),
    "must lie in the caller's array": lambda plan: moved(plan, 7, base=0),
    "cannot be a view": lambda plan: with_layout(plan, views=frozenset({1, 6})),
    "working bytes, but needs": lambda plan: with_layout(plan, scratch={}),
    "has 0 working bytes": lambda plan: with_layout(plan, carry={}),
    "needs rows": lambda plan: first_chain(plan, lambda steps: sorted(steps, key=lambda step: -step.op)),
    "do not cover its rows": lambda plan: first_chain(plan, lambda steps: steps[:1] + steps),
    "does not finish": lambda plan: first_chain(plan, lambda steps: steps[:-1]),
    "before it is written": lambda plan: with_layout(plan, chains=plan.main.layout.chains[::-1]),
    "must run exactly once": lambda plan: with_layout(plan, chains=plan.main.layout.chains[:-1]),
    "after it was written over": lambda plan: with_layout(
        plan, scratch={**plan.main.layout.scratch, 7: Block(0, plan.working_bytes)}
    ),
}


@pytest.mark.parametrize("problem", BREAKS)
def test_rejects(plan, problem):
    check(plan)
    with pytest.raises(InvalidPlan, match=problem):
        check(BREAKS[problem](plan))


def mutant(plan, rng):
    layout = plan.main.layout
    addresses, chains = dict(layout.addresses), [list(chain) for chain in layout.chains]
    index, other = rng.choice(list(addresses), 2)
    match rng.integers(4):
        case 0:
            addresses[index] = addresses[index]._replace(offset=addresses[other].offset)
        case 1:
            addresses[index] = addresses[index]._replace(ring=addresses[index].ring + int(rng.choice([-1, 1])))
        case 2:
            addresses[index] = addresses[other]
        case _:
            chain = chains[rng.integers(len(chains))]
            chain.insert(rng.integers(len(chain)), chain.pop(rng.integers(len(chain))))
    return with_layout(plan, addresses=addresses, chains=tuple(map(tuple, chains)))


@pytest.mark.parametrize("seed", range(25))
def test_whatever_passes_computes_the_same(seed):
    model, rng = random_network(seed), np.random.default_rng(seed)
    runner = edgert.Runner(model, goal="memory")
    plan, inputs = details(runner.plan), random_inputs(rng, runner.inputs)
    expected, rejected = runner.run(*inputs), 0
    for _ in range(30):
        broken = mutant(plan, rng)
        try:
            check(broken)
        except InvalidPlan:
            rejected += 1
            continue
        given = edgert.Plan({}, (open_model(model), lambda broken=broken: broken))
        for actual, wanted in zip(edgert.Runner(model, plan=given).run(*inputs), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)
    assert rejected
