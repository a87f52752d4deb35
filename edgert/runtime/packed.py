"""A plan that is ready to be bound to an arena, whether it was just packed or mapped from the cache."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Mapping, Sequence

    from edgert.backends.native.image import Image
    from edgert.runtime.program import Program
    from edgert.runtime.settings import Variant
    from planner.graph import Shape
    from planner.plan import ModelPlan


class Outline:
    """What running needs to know of a plan. `describe.outline_of` makes its fields, which the cache can hold."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.fields = fields
        self.figures: dict[str, Any] = fields["figures"]  # those of a public `Plan`
        self.arena_bytes: int = self.figures["arena_bytes"]
        self.state_bytes: int = fields["state_bytes"]
        self.working_bytes: int = fields["working_bytes"]
        # The shape and the dtype of each.
        self.inputs = [(shape, np.dtype(name)) for shape, name in fields["inputs"]]
        self.outputs = [(shape, np.dtype(name)) for shape, name in fields["outputs"]]
        self.dynamic_outputs: frozenset[int] = fields["dynamic_outputs"]  # by position
        # By the file's indices: each tensor's shape, or None if that depends on data, and those that are constant.
        self.shapes: Sequence[Shape | None] = fields["shapes"]
        self.constants: frozenset[int] = fields["constants"]
        # The offset, shape and dtype of each variable, and the value that resets it, which a resource has none of.
        self.variables: Mapping[Hashable, tuple[int, Shape, str, int | None]] = fields["variables"]
        # A name for each graph that sets up the state, which is the same in every plan that has that graph.
        self.initializers: Sequence[str] = fields["initializers"]


class PackedPlan:
    """Holds its weights for as long as anything holds it. The workspaces of a runner share it.

    A plan that is all native has `images`, and any other `programs`: the entry point's, then its initializers'.
    """

    def __init__(
        self,
        variant: Variant,
        outline: Outline,
        plan: Callable[[], ModelPlan],
        own_bytes: int,
        *,
        images: Sequence[Image] = (),
        programs: Sequence[Program] = (),
    ) -> None:
        self.variant, self.outline, self.images, self.programs = variant, outline, images, programs
        self.plan = plan  # after a start from the cache, the first call imports the planner and reads the model
        self.own_bytes = own_bytes  # an estimate of the memory that it shares with no other plan of the model
