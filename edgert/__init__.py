"""An exact, small and fast runtime for TFLite models."""

from edgert.custom import register_operator
from edgert.planning import Plan, arena_for, plan
from edgert.runner import Runner
from edgert.runtime.arrays import TensorSpec
from edgert.workspace import Workspace
from planner.errors import BudgetError, DeviceError, Error, InputError, ModelError, UnsupportedError

__version__ = "0.1.0"

__all__ = [
    "BudgetError",
    "DeviceError",
    "Error",
    "InputError",
    "ModelError",
    "Plan",
    "Runner",
    "TensorSpec",
    "UnsupportedError",
    "Workspace",
    "arena_for",
    "plan",
    "register_operator",
]
