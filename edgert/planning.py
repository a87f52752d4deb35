"""Planning as programs see it: from keywords to a plan, and from a saved plan back to one."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from edgert.backends.protocol import Backend
from edgert.backends.registry import backend_ids, make_backends
from edgert.runtime.memory import allocate
from edgert.runtime.models import ModelSource, open_model
from planner.device import Device, load_device
from planner.device.sizes import parse_size
from planner.errors import BudgetError, DeviceError, InputError, ModelError
from planner.graph import Array, Model, Node
from planner.lower.entry import find_entry, input_shapes
from planner.options import Options
from planner.plan import ModelPlan
from planner.request import Request, assemble

if TYPE_CHECKING:
    from planner.plan.saved import Saved

DeviceSource = str | os.PathLike[str] | None


class Plan:
    """Where every tensor of a model lies, and when each operator runs. Made by `edgert.plan`."""

    def __init__(self, plan: ModelPlan) -> None:
        self._plan = plan

    @property
    def arena_bytes(self) -> int:
        """All working memory, scratch and state included."""
        return self._plan.arena_bytes

    @property
    def io_bytes(self) -> int:
        """The inputs and outputs, which lie in the caller's arrays."""
        return self._plan.io_bytes

    @property
    def bound_bytes(self) -> int:
        """The least that whole tensors, inputs and outputs included, take in the file's order."""
        return self._plan.bound_bytes

    @property
    def weights_bytes(self) -> int:
        return self._plan.model.weights_bytes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON that `Runner(model, plan=path)` runs without planning."""
        from planner.files import write_atomically

        write_atomically(path, to_json(self).encode())

    def __repr__(self) -> str:
        return f"<edgert.Plan for {self._plan.device.name!r}: arena of {self.arena_bytes:,} bytes>"


def details(plan: Plan) -> ModelPlan:
    """The planner's own form, which is not public and may change."""
    return plan._plan


def to_json(plan: Plan) -> str:
    from planner.plan.saved import plan_to_json

    inner = details(plan)
    backends = () if inner.device.runtime == "tflm" else make_backends(inner.backends, inner.options)
    return plan_to_json(inner, [backend.capabilities for backend in backends])


def plan(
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
) -> Plan:
    """Plans a model for a device, by default this machine. Raises BudgetError if it does not fit."""
    opened = open_model(model).model
    options = make_options(opened, goal, budget, backend, backend_options, threads, rounding, signature, shapes)
    target = load_device(device)
    if target.runtime == "tflm":
        from planner.micro import plan_for_micro

        return Plan(plan_for_micro(opened, target, options))
    backends = make_backends(backend_ids(options.backend, here=device is None), options)
    return Plan(make_plan(opened, target, options, backends))


def arena_for(*plans: Plan) -> Array:
    """A buffer for `Runner(..., arena=)` that runners of all these plans can share, as large as the largest."""
    return allocate(max((each.arena_bytes for each in plans), default=0))


def make_options(
    model: Model,
    goal: str,
    budget: int | str | None,
    backend: str | Sequence[str],
    backend_options: Mapping[str, Mapping[str, Any]] | None,
    threads: int,
    rounding: str,
    signature: str | None,
    shapes: Mapping[str, Sequence[int]] | None,
) -> Options:
    ids = tuple(backend) if isinstance(backend, list | tuple) else (backend,)
    size = None if budget is None else parse_size(_plain(budget))
    options = Options(goal, size, ids, backend_options or {}, _plain(threads), rounding, signature).checked()
    if not shapes:
        return options
    if not isinstance(shapes, Mapping) or any(np.ndim(shape) != 1 for shape in shapes.values()):
        raise InputError("shapes must map the names of inputs to their shapes")
    named = {name: tuple(map(_plain, shape)) for name, shape in shapes.items()}
    return options._replace(shapes=input_shapes(model, find_entry(model, signature), named)).checked()


def _plain(number: Any) -> Any:
    return int(number) if isinstance(number, np.integer) else number


def _fold(rounding: str, node: Node, arrays: Sequence[Array | None]) -> Sequence[Array] | None:
    from edgert.backends.numpy.evaluate import fold

    return fold(node, arrays, rounding)


def make_request(model: Model, device: Device, options: Options, backends: Sequence[Backend]) -> Request:
    capabilities = tuple(backend.capabilities for backend in backends)
    return Request(model, device, options, capabilities, partial(_fold, options.rounding))


def make_plan(model: Model, device: Device, options: Options, backends: Sequence[Backend]) -> ModelPlan:
    from planner import pipeline

    return pipeline.make_plan(make_request(model, device, options, backends))


def require_runnable(device: Device) -> None:
    if device.runtime != "edgert":
        raise DeviceError(f"{device.name} runs TFLite Micro, not edgert; plan for it with `edgert plan --export-tflm`")


def restore(model: Model, saved: Saved, backends: Sequence[Backend]) -> ModelPlan:
    """The stored layout where it still holds, and otherwise a new one within the stored size."""
    from planner.plan.layouts import from_documents
    from planner.plan.saved import CONTRACT, fingerprint

    request = make_request(model, saved.device, saved.options, backends)
    lowered = request.lowered()
    ids = tuple(backend.id for backend in request.backends)
    if ids != saved.backends:
        change = f"it counts on the backends {', '.join(saved.backends)}, and here there are {', '.join(ids)}"
    elif (saved.contract, saved.fingerprint) != (CONTRACT, fingerprint(lowered.graphs, request.backends)):
        change = "the kernels have changed since it was saved"
    else:
        found = assemble(request, lowered, from_documents(saved.graphs, lowered.graphs))
        if found.arena_bytes != saved.arena_bytes or max(found.main.layout.sizes.values(), default=0) > found.limit:
            raise ModelError("the plan is damaged: its sizes disagree; plan again")
        return found
    return replan(request, saved.arena_bytes, change)


def replan(request: Request, arena_bytes: int, change: str) -> ModelPlan:
    from planner import pipeline

    try:
        found = pipeline.make_plan(request)
        if found.arena_bytes > arena_bytes:
            capped = request._replace(options=request.options._replace(budget=arena_bytes))
            found = replace(pipeline.make_plan(capped), options=request.options)
    except BudgetError as error:
        message = f"the plan must be made again, as {change}, and no longer fits its {arena_bytes:,} bytes: {error}"
        raise BudgetError(message, error.needed_bytes) from None
    warnings.warn(f"edgert made the plan again from its stored options, as {change}", stacklevel=5)
    return found
