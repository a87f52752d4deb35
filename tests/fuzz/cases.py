"""One fuzzing case from one seed."""

import contextlib
import functools
import math
import traceback
import warnings

import numpy as np

import edgert
from edgert.planning import details, to_json
from planner.errors import blame
from planner.plan.verify import InvalidPlan
from planner.report.summary import summarize
from tests.fuzz.mutants import corpus, damage_bytes, damage_meaning, damage_plan, pick
from tests.support.models import random_inputs

# A damaged shape can describe an honest job of any size. These keep each case's short.
BUDGET = 8 << 20
MOST_ELEMENTS = 1 << 20
MOST_MACS = 1 << 28


def tripped_over(error):
    """What a rule or a kernel ran into, if `blame` made this error of it and so no check names the cause."""
    while error is not None:
        frames = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
        if isinstance(error, edgert.ModelError) and frames[-1:] == [blame.__exit__.__code__]:
            return error.__cause__
        error = error.__context__
    return None


@contextlib.contextmanager
def _refusal_allowed():
    try:
        yield
    except edgert.Error as error:
        if cause := tripped_over(error):
            raise cause from None


@functools.cache
def _saved(model):
    return to_json(edgert.plan(model, device="rpi4", goal="memory", budget=BUDGET))


def _load(rng, folder):
    model = pick(rng, corpus())
    if rng.random() < 0.2:
        with contextlib.suppress(edgert.BudgetError):
            (folder / "plan.json").write_bytes(damage_plan(rng, _saved(model)))
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                return edgert.Runner(model, plan=folder / "plan.json", max_iterations=20)
    damaged = (damage_meaning(rng, model) if rng.random() < 0.65 else None) or damage_bytes(rng, model)
    if rng.random() < 0.05:
        with _refusal_allowed():
            summarize(details(edgert.plan(damaged, device="rp2350")))
    if rng.random() < 0.1:
        with _refusal_allowed():
            edgert.plan(damaged, device="rpi4", backend=pick(rng, ("opencl", "tosa")), budget=BUDGET)
    try:
        return _open(rng, damaged)
    except InvalidPlan as error:
        raise AssertionError("the planner made a plan that the verifier rejects") from error


def _open(rng, model):
    return edgert.Runner(
        model,
        goal=pick(rng, ("speed", "memory")),
        backend=pick(rng, ("auto", "auto", "auto", "numpy")),
        threads=pick(rng, (1, 1, 1, 2)),
        rounding=pick(rng, ("tflite", "litert")),
        budget=BUDGET,
        max_iterations=20,
    )


def try_case(seed, folder):
    """Says how it ended. Whatever else this raises is a finding."""
    rng = np.random.default_rng(seed)
    with _refusal_allowed():
        with _load(rng, folder) as runner:
            macs = sum(op["macs"] for op in summarize(details(runner.plan))["operators"])
            sizes = [math.prod(spec.shape) for spec in (*runner.inputs, *runner.outputs)]
            if max(sizes, default=0) > MOST_ELEMENTS or macs > MOST_MACS:
                return "too large to run"
            inputs = random_inputs(rng, runner.inputs)
            runner.run(*(array % 4 if array.dtype.name in ("int32", "int64") else array for array in inputs))
        return "ran"
    return "refused"
