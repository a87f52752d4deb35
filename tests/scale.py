"""How time and memory grow with a model's operators and area: `python -m tests.scale`."""

import time
import tracemalloc

import numpy as np

import edgert
from tests.support.models import random_inputs
from tests.support.networks import residual_network

CASES = ((25, 64), (250, 64), (1250, 64), (25, 202))  # blocks of four operators, and the input's side


def seconds(action):
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def measure(blocks, side, goal):
    model = residual_network(blocks, side)
    planning, plan = seconds(lambda: edgert.plan(model, goal=goal))
    tracemalloc.start()
    runner = edgert.Runner(model, goal=goal)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    inputs = random_inputs(np.random.default_rng(0), runner.inputs)
    running = min(seconds(lambda: runner.run(*inputs))[0] for _ in range(3))
    print(
        f"{4 * blocks:5} operators, {side}x{side}, {goal:6}: plan {planning:6.2f} s, run {running * 1e3:7.1f} ms, "
        f"arena {plan.arena_bytes:9,} bytes, peak while loading {peak / 2**20:6.1f} MiB"
    )


if __name__ == "__main__":
    for case in CASES:
        for goal in ("speed", "memory"):
            measure(*case, goal)
