"""What tests need from outside the repository. Absence skips a test on a laptop, and fails it in CI."""

import functools
import os
import shutil
import sys
from pathlib import Path

import pytest

from edgert.check.peer import Peer
from planner.errors import InputError

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def need(present, what):
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")


def shared(relative):
    path = SHARED / relative
    need(path.exists(), f"../shared/{relative}")
    return path


def model_path(name):
    """For example model_path("core/vww")."""
    return shared(f"models/{name}.tflite")


def program(name):
    path = shutil.which(name)
    need(path, name)
    return path


def peer_python(rounding):
    """tflite-runtime needs numpy 1, so it has an environment of its own."""
    return str(ROOT / ".peers/tflite/bin/python") if rounding == "tflite" else sys.executable


@functools.cache
def peer(rounding):
    found = Peer(rounding, peer_python(rounding))
    try:
        found.start()
    except InputError as error:
        need(False, f"a peer: {error}")
    return found
