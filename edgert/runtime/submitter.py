"""Runs submitted inputs on a bounded number of threads, each with a workspace of its own."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from edgert.workspace import Bindings, Workspace

if TYPE_CHECKING:
    from planner.graph import Array

_MOST_WORKSPACES = 8


class Submitter:
    def __init__(self, runner: Bindings) -> None:
        # Holding the runner's plan keeps it for workspaces that start after the runner is closed.
        self._opened, self._settings, self._plan = runner.opened, runner.settings, runner.first
        self._count = min(max((os.cpu_count() or 1) // runner.settings.options["threads"], 1), _MOST_WORKSPACES)
        self._idle: list[Workspace] = []
        self._start()

    def _start(self) -> None:
        workers: set[threading.Thread] = set()
        self._threads = ThreadPoolExecutor(self._count, "edgert", lambda: workers.add(threading.current_thread()))
        self._workers, self._process = workers, os.getpid()

    def submit(self, inputs: Sequence[Any], keywords: dict[str, Any]) -> Future[tuple[Array, ...]]:
        if self._process != os.getpid():  # threads do not survive a fork
            self._start()
        return self._threads.submit(self._run, inputs, keywords)

    def _run(self, inputs: Sequence[Any], keywords: dict[str, Any]) -> tuple[Array, ...]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = Workspace(self._opened, self._settings, self._plan.variant)
        try:
            return workspace.run(*inputs, **keywords)
        finally:
            self._idle.append(workspace)

    def close(self) -> None:
        """A future's callback runs on a worker, which cannot wait for itself. The submitted runs still finish."""
        if self._process == os.getpid():
            self._threads.shutdown(wait=threading.current_thread() not in self._workers)
