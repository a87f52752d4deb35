"""A peer's interpreter in a process of its own, so that its numpy version and its crashes stay there."""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Sequence

from edgert.check import worker
from planner.errors import InputError, UnsupportedError
from planner.graph import Array


class PeerRefusal(UnsupportedError):
    """The peer refused a model, or crashed on it."""


class Peer:
    """tflite-runtime (`rounding` "tflite") or LiteRT ("litert"), as installed for `python`."""

    def __init__(self, rounding: str, python: str = sys.executable) -> None:
        self.rounding = rounding
        self.python = python
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            try:
                # -P keeps the worker's folder, whose module names could shadow the peer's, off the path.
                command = [self.python, "-P", worker.__file__, self.rounding]
                self._process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
                )
                assert self._process.stdout
                pickle.load(self._process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                self.close()
                raise InputError(f"{self.python} cannot import {worker.PACKAGES[self.rounding]}") from None
        return self._process

    def run(self, model: bytes, runs: Sequence[Sequence[Array]], kernels: str = "BUILTIN_REF") -> list[list[Array]]:
        """The outputs of each run, all made on one interpreter; `kernels` names an OpResolverType."""
        process = self.start()
        assert process.stdin and process.stdout
        request = {"model": model, "kernels": kernels, "runs": [[worker.pack(a) for a in run] for run in runs]}
        try:
            pickle.dump(request, process.stdin, protocol=4)
            process.stdin.flush()
            reply = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            reply = "it crashed"
        if isinstance(reply, str):
            raise PeerRefusal(f"{worker.PACKAGES[self.rounding]} cannot run this model: {reply}")
        return [[worker.unpack(packed) for packed in outputs] for outputs in reply]

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.communicate()
