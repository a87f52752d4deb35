"""One emulated Python for each CPU, built from the checkout and kept for the whole session."""

import functools
import pickle
import subprocess
import threading
from pathlib import Path

import pytest

from scripts import arm
from tests.arm.wire import dumps
from tests.support.environment import ROOT, need

ISAS = {
    "cortex-a53": ("portable", "neon"),
    "cortex-a76": ("portable", "neon", "neondot"),
    "cortex-a7": ("portable", "neon32"),
    "arm1176": ("portable",),
}
PATIENCE_SECONDS = 300

_build = functools.cache(arm.build)


class Guest:
    """`guest.ask("name", ...)` calls that function of guest.py on the CPU. A crash fails only its own test."""

    def __init__(self, cpu, system=None):
        self.cpu, self.system = cpu, system or arm.CPUS[cpu]
        self.isa = ISAS[cpu][-1]
        self._process = None
        need(not self.system.lacks(), self.system.lacks())
        _build(self.system)

    def _start(self):
        # The tests and pytest come last, so that edgert and numpy are the Arm ones.
        folders = [str(ROOT), str(Path(pytest.__file__).parents[1])]
        code = f"import sys; sys.path += {folders!r}; from tests.arm.guest import serve; serve()"
        command = [*arm.python_command(self.system, self.cpu), "-c", code]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(self, name, *arguments):
        process = self._process = self._process or self._start()
        timer = threading.Timer(PATIENCE_SECONDS, process.kill)
        timer.start()
        try:
            process.stdin.write(dumps((name, arguments)))
            process.stdin.flush()
            succeeded, reply = pickle.load(process.stdout)
        except (OSError, EOFError):
            self.close()
            pytest.fail(f"Python on {self.cpu} ended with status {process.returncode}")
        finally:
            timer.cancel()
        assert succeeded, reply
        return reply

    def close(self):
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()


@pytest.fixture(scope="session", params=list(ISAS))
def guest(request):
    started = Guest(request.param)
    yield started
    started.close()


@pytest.fixture(scope="session")
def armv6_build_on_neon():
    """What a 32-bit Raspberry Pi OS is on every board but the first ones."""
    started = Guest("cortex-a7", arm.ARMEL)
    yield started
    started.close()


@pytest.fixture(scope="session")
def clang_build():
    """The same system as clang builds it, which turns NEON on in a way of its own."""
    started = Guest("cortex-a7", arm.ARMEL._replace(clang="clang-19"))
    yield started
    started.close()
