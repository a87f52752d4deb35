"""Plans with the memory limits lifted, so that a model can be described even where it does not fit."""

from __future__ import annotations

from typing import Any

import edgert
from edgert.backends.registry import backend_ids
from planner.device import Device, Region

_ROOM = 2**60


def unlimited(device: Device) -> Device:
    return device._replace(memory=(Region("memory", _ROOM),), flash=0)


def chosen_backends(keywords: dict[str, Any]) -> tuple[str, ...]:
    return backend_ids(keywords.get("backend", ["auto"]), here="device" not in keywords)


def plan_unlimited(model: str, device: Device, keywords: dict[str, Any]) -> edgert.Plan:
    lifted: dict[str, Any] = {"device": unlimited(device), "budget": None, "backend": chosen_backends(keywords)}
    return edgert.plan(model, **keywords | lifted)
