"""Runs the `edgert` command in this process."""

import contextlib
import io
import json
from typing import NamedTuple

from edgert.cli import main
from tests.support.environment import ROOT

SHAPES = ROOT / "examples/shapes.tflite"
CIRCLE = ROOT / "examples/circle.png"
SHAPE_LABELS = ROOT / "examples/shapes_labels.txt"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def edgert_command(*words):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(word) for word in words])
    return Outcome(status, out.getvalue(), err.getvalue())


def edgert_json(*words, status=0):
    outcome = edgert_command(*words, "--json")
    assert outcome.status == status, outcome.err
    return json.loads(outcome.out)


def refusal(*words):
    """The message of a command that must refuse its input."""
    outcome = edgert_command(*words)
    assert outcome.status == 2, outcome
    return outcome.err


def saved(path, content):
    path.write_bytes(content)
    return path
