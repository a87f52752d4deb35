"""`threads` holds in numpy's matrix products, and the rest of the process keeps its own count."""

import ctypes
import os
import subprocess
import sys

import numpy as np
import pytest

import edgert
from edgert.backends.numpy import blas
from tests.ops.blas_scenarios import SCENARIOS
from tests.support.environment import ROOT, need
from tests.support.models import constant, single, tensor


def python(*arguments):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", [scenario.__name__ for scenario in SCENARIOS])
def test_with_a_pool(name):
    need(blas._build == blas._PTHREADS, "a numpy with OpenBLAS")
    python("-m", "tests.ops.blas_scenarios", name)


def test_another_blas_is_left_alone(monkeypatch):
    without_blas = ctypes.PyDLL(None)
    monkeypatch.setattr(ctypes, "PyDLL", lambda path: without_blas)
    for name, value in zip(("_build", "_get_count", "_set_count"), blas._find(), strict=True):
        assert not value
        monkeypatch.setattr(blas, name, value)
    model = single("FULLY_CONNECTED", [tensor((1, 2)), constant([[1.0, 2.0]])], tensor(()))
    assert edgert.Runner(model, backend="numpy").run(np.ones((1, 2), np.float32))[0] == 3


def test_a_model_without_matrix_products_never_looks_for_blas():
    script = """
import sys, numpy, edgert
from tests.support.models import single, tensor
edgert.Runner(single("TANH", [tensor((2,))], tensor(())), backend="numpy").run(numpy.ones(2, "float32"))
print("edgert.backends.numpy.blas" in sys.modules)
"""
    assert python("-c", script) == "False\n"
