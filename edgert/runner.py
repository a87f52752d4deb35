"""The runner: a plan, its packed weights, and workspaces."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from edgert import planning
from edgert.backends.protocol import Backend
from edgert.backends.registry import backend_ids, make_backends
from edgert.planning import DeviceSource, Plan
from edgert.runtime.engine import Engine
from edgert.runtime.models import ModelSource, open_model
from edgert.workspace import Workspace, session_of
from planner.device import load_device
from planner.errors import InputError
from planner.graph import Array, Model
from planner.options import Options
from planner.plan import ModelPlan

if TYPE_CHECKING:
    from concurrent.futures import Future

    from edgert.runtime.submitter import Submitter


class Runner(Workspace):
    """Loads a model, from a path or bytes, ready to run. The keywords up to `shapes` are those of `edgert.plan`.

    `plan` is a plan or a saved plan's path, in place of those keywords. `arena` is a writable buffer of at least
    `plan.arena_bytes`. With `max_iterations`, a WHILE that passes it in one run raises InputError.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        device: DeviceSource = None,
        goal: str = "speed",
        budget: int | str | None = None,
        backend: str | Sequence[str] = "auto",
        backend_options: Mapping[str, Mapping[str, Any]] | None = None,
        threads: int = 1,
        rounding: str = "tflite",
        signature: str | None = None,
        shapes: Mapping[str, Sequence[int]] | None = None,
        plan: Plan | str | os.PathLike[str] | None = None,
        arena: Any = None,
        max_iterations: int | None = None,
    ) -> None:
        opened = open_model(model)
        keywords = (goal, budget, backend, backend_options, threads, rounding, signature, shapes)
        options = planning.make_options(opened.model, *keywords)
        if plan is None:
            found, backends = _plan_here(opened.model, device, options)
        else:
            found, backends = _reuse(opened.model, plan)
            _require_no_conflict(found, device, options)
        self._plan: Plan | None = Plan(found)
        self._submitter: Submitter | None = None
        super().__init__(Engine(opened, found, backends, max_iterations), arena)

    @property
    def plan(self) -> Plan:
        if self._plan is None:
            raise InputError("this runner is closed")
        return self._plan

    def workspace(self, arena: Any = None) -> Workspace:
        """Another arena, with its own state, over the same packed weights."""
        return Workspace(session_of(self).engine, arena)

    def submit(self, *inputs: Any, **keywords: Any) -> Future[tuple[Array, ...]]:
        """Starts `run` in one of a few workspaces of its own. Leave the arrays alone until the future is done."""
        submitter = self._submitter
        if submitter is None:
            from edgert.runtime.submitter import Submitter

            with self._turn.lock:
                submitter = self._submitter = self._submitter or Submitter(session_of(self).engine)
        return submitter.submit(inputs, keywords)

    def close(self) -> None:
        """Waits for submitted runs, then lets go of the arena, and of the weights if nothing else uses them."""
        super().close()
        submitter, self._submitter, self._plan = self._submitter, None, None
        if submitter is not None:
            submitter.close()


def _plan_here(model: Model, device: DeviceSource, options: Options) -> tuple[ModelPlan, Sequence[Backend]]:
    target = load_device(device)
    planning.require_runnable(target)
    backends = make_backends(backend_ids(options.backend, here=True), options)
    return planning.make_plan(model, target, options, backends), backends


def _reuse(model: Model, plan: Plan | str | os.PathLike[str]) -> tuple[ModelPlan, Sequence[Backend]]:
    from planner.plan import saved

    if isinstance(plan, Plan):
        stored = saved.parse_saved(planning.to_json(plan), "the plan")
    elif isinstance(plan, str | os.PathLike):
        stored = saved.read_saved(plan)
    else:
        raise InputError(f"plan must be an edgert.Plan or the path of a saved one, not {type(plan).__name__}")
    saved.require_same_model(stored, model)
    planning.require_runnable(stored.device)
    backends = make_backends(backend_ids(stored.options.backend, here=True), stored.options)
    return planning.restore(model, stored, backends), backends


def _require_no_conflict(plan: ModelPlan, device: DeviceSource, options: Options) -> None:
    stored, defaults = plan.options._asdict(), Options()._asdict()
    differing = [name for name, value in options._asdict().items() if value not in (defaults[name], stored[name])]
    if device is not None and load_device(device) != plan.device:
        differing.append("device")
    if differing:
        raise InputError(f"the plan was made with another {' and '.join(differing)}; leave that out, or plan again")
