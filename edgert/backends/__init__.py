"""The backends, and what another package needs to add one."""

from typing import TYPE_CHECKING

from edgert.lazy import on_first_use

if TYPE_CHECKING:
    from edgert.backends.protocol import (
        STATE,
        WORKING,
        Address,
        Backend,
        Block,
        Context,
        Placed,
        Segment,
        Step,
        Task,
        Timing,
        Workload,
    )
    from edgert.runtime.tensors import Frame
    from edgert.runtime.weights import Transform
    from planner.capabilities import Capabilities, Needs
    from planner.graph import Node
else:
    __getattr__, __dir__ = on_first_use(
        globals(),
        {
            "edgert.backends.protocol": "STATE WORKING Address Backend Block Context Placed Segment Step Task Timing "
            "Workload",
            "edgert.runtime.tensors": "Frame",
            "edgert.runtime.weights": "Transform",
            "planner.capabilities": "Capabilities Needs",
            "planner.graph": "Node",
        },
    )

__all__ = [
    "STATE",
    "WORKING",
    "Address",
    "Backend",
    "Block",
    "Capabilities",
    "Context",
    "Frame",
    "Needs",
    "Node",
    "Placed",
    "Segment",
    "Step",
    "Task",
    "Timing",
    "Transform",
    "Workload",
]
