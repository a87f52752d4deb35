import argparse
import json
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

from edgert.cli import _COMMANDS, devices
from edgert.cli.options import add_plan_options, plan_keywords
from edgert.cli.output import print_json
from tests.support.commands import CIRCLE, SHAPES, edgert_command, edgert_json, refusal
from tests.support.environment import ROOT, need


@pytest.mark.parametrize("command", _COMMANDS)
def test_every_command_has_help_and_json(command):
    status, out, _ = edgert_command(command, "--help")
    assert status == 0 and "--json" in out


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        (["frobnicate"], "InputError"),
        (["plan"], "InputError"),
        (["plan", "absent.tflite"], "ModelError"),
        (["plan", SHAPES, "--device", "rpi44"], "DeviceError"),
        (["plan", SHAPES, "--budget", "12 parsecs"], "InputError"),
        (["plan", SHAPES, "--shape", "picture=1,-3"], "InputError"),
        (["plan", SHAPES, "--backend-option", "nodot=1"], "InputError"),
        (["plan", SHAPES, "--threads", "0"], "InputError"),
        (["inspect", SHAPES, "--backend", "cuda"], "InputError"),
    ],
)
def test_bad_input_is_json_too(words, kind):
    document = edgert_json(*words, status=2)
    assert document["error_type"] == kind and document["error"] in refusal(*words)


def test_flags_become_keywords():
    parser = argparse.ArgumentParser()
    add_plan_options(parser)
    assert plan_keywords(parser.parse_args([])) == {}
    words = "--budget 0x100 --backend opencl,numpy --shape a=b:0=1,2x3 --threads 2"
    words += " --backend-option opencl.device=0 --backend-option opencl.name=a.b=c"
    assert plan_keywords(parser.parse_args(words.split())) == {
        "budget": 256,
        "backend": ["opencl", "numpy"],
        "shapes": {"a=b:0": (1, 2, 3)},
        "threads": 2,
        "backend_options": {"opencl": {"device": 0, "name": "a.b=c"}},
    }


def test_interruption_and_warnings_are_one_line_each(monkeypatch):
    def interrupted(args):
        warnings.warn("two\nlines \x1b[2J", stacklevel=1)
        raise KeyboardInterrupt

    monkeypatch.setattr(devices, "main", interrupted)
    assert edgert_command("devices") == (130, "", "edgert: warning: two lines \\x1b[2J\nedgert: error: interrupted\n")


def redirected(words, redirection, unbuffered=""):
    """Runs the command in a shell whose descriptor 0 is a pipe with no reader, for `redirection` to copy."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        command = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-m", "edgert", *words]
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = subprocess.run(command, cwd=ROOT, env=environment, stdin=pipe, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("words", "unbuffered"),
    [(["devices"], ""), (["run", SHAPES, CIRCLE, "--json"], "1"), (["--help"], "1"), (["plan", "--help"], "")],
)
def test_standard_output_that_takes_nothing(words, unbuffered):
    need(os.path.exists("/dev/full"), "/dev/full")
    full = "edgert: error: No space left on device: standard output\n"
    assert redirected(words, ">&-", unbuffered) == (0, "", "")
    assert redirected(words, ">&0", unbuffered) == (141, "", "")
    assert redirected(words, ">/dev/full", unbuffered) == (2, "", full)


@pytest.mark.parametrize("redirection", ["2>&-", "2>&0", "2>/dev/full"])
def test_standard_error_that_takes_nothing_changes_no_answer(redirection):
    need(os.path.exists("/dev/full"), "/dev/full")
    status, out, _ = redirected(["run", SHAPES, CIRCLE, "absent.png", CIRCLE, "--json"], redirection)
    assert status == 2 and ["error" in result for result in json.loads(out)["results"]] == [False, True, False]
    assert redirected([], redirection) == (2, "", "")


def test_files_are_written_with_every_stream_closed(tmp_path):
    assert redirected(["run", SHAPES, CIRCLE, "-o", tmp_path / "out.npy"], "<&- >&- 2>&-")[0] == 0
    assert np.load(tmp_path / "out.npy").argmax() == 0


def test_only_the_chosen_command_is_imported():
    program = "import sys, edgert.cli; edgert.cli.main(['devices']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert "edgert.cli.devices" in loaded
    assert not {"edgert.cli.run", "edgert.cli.check", "planner.report", "PIL"} & set(loaded)


def test_json_is_strict(capsys):
    print_json({"values": (float("nan"), float("inf"), 1.5)})
    assert "".join(capsys.readouterr().out.split()) == '{"values":[null,null,1.5]}'
