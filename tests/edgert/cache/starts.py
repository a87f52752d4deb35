"""Starts models in new processes, and in this one, and says whether each start came from the cache."""

import gc
import os
import subprocess
import sys
from typing import NamedTuple
from unittest import mock

import numpy as np

import edgert
from edgert.runtime import plans
from tests.edgert.native.harness import isas
from tests.support.commands import SHAPES
from tests.support.environment import ROOT
from tests.support.models import random_inputs

PROGRAM = """
import sys, numpy as np
image = np.arange(3072).astype(np.int8).reshape(1, 32, 32, 3)
{}
print(result.tobytes().hex(), any(name.partition(".")[0] == "planner" for name in sys.modules))
"""
RUNNER = """
import edgert
runner = edgert.Runner(sys.argv[1], {})
assert runner.plan.arena_bytes and runner.inputs[0].quantize([0.5]).dtype == runner.outputs[0].dtype
(result,) = runner.run(**{{runner.inputs[0].name: image[..., ::-1].copy()[..., ::-1]}})
assert (runner.workspace().run(image)[0] == result).all()
"""
INTERPRETER = """
from edgert.interpreter import Interpreter
interpreter = Interpreter(sys.argv[1])
interpreter.allocate_tensors()
interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
interpreter.invoke()
result = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
"""


class Start(NamedTuple):
    result: str
    is_hit: bool


def begin(code=INTERPRETER, model=SHAPES, root=ROOT, **variables):
    isas()
    environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
    command = [sys.executable, "-c", PROGRAM.format(code), model]
    return subprocess.Popen(
        command, cwd=root, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def finish(process):
    out, err = process.communicate(timeout=120)
    assert (process.returncode, err) == (0, "")
    result, has_planner = out.split()
    return Start(result, has_planner == "False")


def in_new_process(*arguments, **keywords):
    """A hit is a start that never imported the planner."""
    return finish(begin(*arguments, **keywords))


def outputs_of(runner):
    inputs = random_inputs(np.random.default_rng(0), runner.inputs)
    return " ".join(array.tobytes().hex() for _ in range(2) for array in runner.run(*inputs))


def here(model, **keywords):
    """A hit is a start that made no plan. Whatever it is, it must give what a start without the cache gives."""
    isas()
    gc.collect()
    with (
        mock.patch.object(plans, "make_plan", wraps=plans.make_plan) as made,
        edgert.Runner(model, **keywords) as runner,
    ):
        start = Start(outputs_of(runner), not made.called)
    with mock.patch.dict(os.environ, EDGERT_CACHE="off"), edgert.Runner(model, **keywords) as runner:
        assert start.result == outputs_of(runner)
    return start
