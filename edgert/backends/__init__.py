"""The backends, and what another package needs to add one."""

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
