import argparse
import os
import subprocess
import sys
import warnings

import pytest

from edgert.cli import devices
from edgert.cli.options import add_plan_options, plan_keywords
from edgert.cli.output import print_json
from tests.support.commands import SHAPES, edgert_command, edgert_json, refusal
from tests.support.environment import ROOT


@pytest.mark.parametrize("command", ["plan", "run", "check", "bench", "inspect", "devices", "export"])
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


def test_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "edgert", "devices"], cwd=ROOT, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_only_the_chosen_command_is_imported():
    program = "import sys, edgert.cli; edgert.cli.main(['devices']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert "edgert.cli.devices" in loaded
    assert not {"edgert.cli.run", "edgert.cli.check", "planner.report", "PIL"} & set(loaded)


def test_json_is_strict(capsys):
    print_json({"values": (float("nan"), float("inf"), 1.5)})
    assert "".join(capsys.readouterr().out.split()) == '{"values":[null,null,1.5]}'
