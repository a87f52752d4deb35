"""Judges a verdict by TFLite Micro itself."""

import atexit
import functools
import importlib.util
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgert.check.inputs import InputMaker
from planner.device import Device, Region
from planner.micro import export_for_micro, plan_for_micro
from planner.options import Options
from planner.tflite import read_model
from tests.support.environment import need

LARGE = Device("large", runtime="tflm", memory=(Region("sram", 1 << 31),))


class Result(NamedTuple):
    outputs: list
    head: int
    tail: int


@functools.cache
def _worker():
    need(importlib.util.find_spec("tflite_micro"), "tflite-micro")
    command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
    # Some kernels read arena bytes that nothing wrote. This value makes glibc hand out zeros, as a static arena has.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_PERTURB_": "255"}
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    atexit.register(process.communicate)
    return process


def in_micro(content, arena_size, runs=()):
    """A `Result`, or the text of the failure."""
    graph, worker = read_model(content).graphs[0], _worker()
    outputs = [at for at, index in enumerate(graph.outputs) if graph.tensors[index].size]
    pickle.dump((content, arena_size, runs, outputs), worker.stdin)
    worker.stdin.flush()
    reply = pickle.load(worker.stdout)
    return reply if isinstance(reply, str) else Result(*reply)


def plan_of(content, device=LARGE):
    return plan_for_micro(read_model(content), device, Options())


def runs_of(content, count=2):
    maker = InputMaker(read_model(content))
    return [maker.random() for _ in range(count)]


def assert_fits(content, runs, device=LARGE):
    """The export runs in the stated arena as the original does in a large one, and fails in a slightly smaller one."""
    plan, exported = plan_of(content, device), export_for_micro(read_model(content), device)
    size = plan.arena_bytes - plan.cmsis_nn_bytes
    found = in_micro(exported, size, runs)
    assert isinstance(found, Result), found
    assert found.head == plan.working_bytes
    if runs:
        np.testing.assert_equal(found.outputs, in_micro(content, 3 * size, runs).outputs)
    least = min(size - 4096, int(size / 1.15))
    assert found.head + found.tail >= least or isinstance(in_micro(exported, least), str), "the size is too large"
    return found
