"""The manual's examples run: its `python` blocks in order per page, and the `edgert` lines of its `sh` blocks."""

import os
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support.environment import ROOT, need, peer

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTIONAL = {"opencl": "pyopencl", "tosa": "tosa_tools"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines())
    commands = [["-m", *shlex.split(line, comments=True)] for line in lines if line.startswith("edgert ")]
    commands += [["-c", program] for program in ["".join(blocks(page, "python"))] if program]
    for word, package in OPTIONAL.items():
        if any(word in argument for command in commands for argument in command):
            need(find_spec(package), package)
    if any("check" in command for command in commands):
        peer("litert")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for command in commands:
        environment = os.environ | {"PYTHONPATH": str(ROOT), "EDGERT_CACHE": str(tmp_path / "cache")}
        done = subprocess.run([sys.executable, *command], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
