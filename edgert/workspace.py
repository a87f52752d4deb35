"""One arena over a runner's packed weights, as programs use it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from edgert.backends.protocol import DirectCall
from edgert.runtime.arrays import TensorSpec, spec_of
from edgert.runtime.engine import Engine
from edgert.runtime.executor import Observer
from edgert.runtime.session import Session
from planner.errors import InputError
from planner.graph import Array

Debug = Callable[[str, list[Array]], None]


class Workspace:
    """Runs a model in an arena of its own. Calls from several threads take turns."""

    def __init__(self, engine: Engine, arena: Any = None) -> None:
        self._session: Session | None = Session(engine, arena)
        plan = engine.first.plan
        graph, entry = plan.main.graph, plan.entry
        self._inputs = tuple(map(spec_of, (graph.tensors[i] for i in graph.inputs), entry.input_names))
        self._outputs = tuple(map(spec_of, (graph.tensors[i] for i in graph.outputs), entry.output_names))
        self._turn, self._token = self._session.arena.turn, self._session.arena.token
        self._signature = engine.variant.signature
        binding = self._session.binding(engine.variant)
        self._direct: DirectCall | None = binding.main.direct
        self._layouts = binding.layouts

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return self._outputs

    def run(
        self,
        *inputs: Any,
        out: Sequence[Any] | None = None,
        signature: str | None = None,
        debug: Debug | None = None,
        **named: Any,
    ) -> tuple[Array, ...]:
        """Runs once, on inputs given by position, by name or as one dict, and returns the outputs.

        `out` has an array for each output to be written into. `debug` is called after each operator of the
        file with its id and copies of its outputs; such a run uses a separate, whole-tensor arena.
        """
        if self._direct is not None and debug is None and signature is None and not named:
            outputs = [np.empty(*layout) for layout in self._layouts] if out is None else out
            with self._turn.lock:
                direct = self._direct if self._turn.owner is self._token else None
                if direct is not None and type(outputs) in (list, tuple) and direct(inputs, outputs):
                    return tuple(outputs)
        session = session_of(self)
        signature = self._signature if signature is None else signature
        observer: Observer | None = debug and (lambda op, values: debug(op.id, values))
        with self._turn.lock:
            arena, direct, self._direct = session.arena.whole, self._direct, None
            try:
                return session.execute(signature, session.arrays(signature, inputs, named), out, observer)
            finally:
                # The short way is bound to the arena that it was made for, which a larger shape replaces.
                self._direct = direct if session.arena.whole is arena and self._session else None

    def reset(self) -> None:
        """Puts a stateful model's variables back as they were at the start."""
        session_of(self).reset()

    def close(self) -> None:
        """Lets go of the arena, and of the packed weights if nothing else uses them."""
        with self._turn.lock:
            session, self._session, self._direct = self._session, None, None
        if session is not None:
            session.arena.leave()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def session_of(workspace: Workspace) -> Session:
    if workspace._session is None:
        raise InputError("this runner or workspace is closed")
    return workspace._session
