"""An exact, small and fast runtime for TFLite models."""

from typing import TYPE_CHECKING

from edgert.installation import require_own_planner
from edgert.lazy import on_first_use

require_own_planner()

if TYPE_CHECKING:
    from edgert.custom import register_operator
    from edgert.planning import Plan, arena_for, plan
    from edgert.runner import Runner
    from edgert.tensor_spec import TensorSpec
    from edgert.workspace import Workspace
    from planner.errors import BudgetError, DeviceError, Error, InputError, ModelError, UnsupportedError
else:
    __getattr__, __dir__ = on_first_use(
        globals(),
        {
            "edgert.backends": "backends",
            "edgert.custom": "register_operator",
            "edgert.planning": "Plan arena_for plan",
            "edgert.runner": "Runner",
            "edgert.tensor_spec": "TensorSpec",
            "edgert.workspace": "Workspace",
            "planner.errors": "BudgetError DeviceError Error InputError ModelError UnsupportedError",
        },
    )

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
