"""Runs submitted inputs on a bounded number of threads, each with a workspace of its own."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from edgert.runtime.engine import Engine
from edgert.workspace import Workspace
from planner.errors import InputError
from planner.graph import Array

_MOST_WORKSPACES = 8


class Submitter:
    def __init__(self, engine: Engine) -> None:
        if engine.first.plan.state.size:
            raise InputError("a stateful model's runs depend on each other, so use run, or one workspace per stream")
        self._engine = engine
        self._idle: list[Workspace] = []
        self._start()

    def _start(self) -> None:
        cores = (os.cpu_count() or 1) // self._engine.first.plan.options.threads
        self._threads = ThreadPoolExecutor(min(max(cores, 1), _MOST_WORKSPACES), "edgert")
        self._process = os.getpid()

    def submit(self, inputs: Sequence[Any], keywords: dict[str, Any]) -> Future[tuple[Array, ...]]:
        if self._process != os.getpid():  # threads do not survive a fork
            self._start()
        return self._threads.submit(self._run, inputs, keywords)

    def _run(self, inputs: Sequence[Any], keywords: dict[str, Any]) -> tuple[Array, ...]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = Workspace(self._engine)
        try:
            return workspace.run(*inputs, **keywords)
        finally:
            self._idle.append(workspace)

    def close(self) -> None:
        self._threads.shutdown()
