"""Which operators the backend takes, and how a segment of them becomes launches and transfers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from edgert.backends.opencl import elementwise, moving, reducing, weighted
from edgert.backends.opencl.launch import Launch, Uploader
from edgert.backends.protocol import Placed, Segment
from planner.capabilities import TRANSFER
from planner.errors import blame
from planner.graph import Node

LOWERINGS = {**weighted.LOWERINGS, **elementwise.LOWERINGS, **reducing.LOWERINGS, **moving.LOWERINGS}
_MOST_BYTES = 2**30  # keeps every position that a kernel works out within 32 bits


class Transfer(NamedTuple):
    """Bytes between `frame.bases[base]` and the device's arena."""

    uploads: bool
    base: int
    host_offset: int
    device_offset: int
    size: int


class Commands(NamedTuple):
    kernel: str  # for profiles
    commands: Sequence[Launch | Transfer]


def refusal(node: Node) -> str | None:
    if node.kind == TRANSFER:
        return None
    lowering = LOWERINGS.get(node.kind)
    if lowering is None:
        return "there is no kernel for it"
    if not lowering.checks_types and node.input(0).type not in lowering.types:
        return f"it takes {', '.join(lowering.types)}, not {node.input(0).type}"
    if any(tensor and tensor.nbytes >= _MOST_BYTES for tensor in (*node.inputs, *node.outputs)):
        return "it takes only tensors below 1 GiB"
    return lowering.refusal(node)


def lower_segment(segment: Segment, uploader: Uploader) -> list[Commands]:
    """One for each operator. An ADD that the layer before it absorbs has no commands."""
    operators = segment.operators
    readers = Counter(index for placed in operators for index in placed.node.op.inputs)
    lowered: list[Commands] = []
    while len(lowered) < len(operators):
        placed, *following = operators[len(lowered) : len(lowered) + 2]
        result = placed.node.op.outputs[0]
        is_private = readers[result] == 1 and result not in segment.exports
        with blame(placed.node.op):
            if following and is_private and weighted.can_absorb(placed, following[0]):
                launches = weighted.lower_layer(placed, uploader, following[0])
                lowered += [Commands(f"{launches[0].kernel}+add", launches), Commands("fused", ())]
            else:
                lowered.append(_lower(placed, uploader))
    return lowered


def _lower(placed: Placed, uploader: Uploader) -> Commands:
    if placed.node.kind != TRANSFER:
        launches = LOWERINGS[placed.node.kind].lower(placed, uploader)
        return Commands(launches[0].kernel, launches)
    (source,), (destination,) = placed.inputs, placed.outputs
    assert source is not None
    uploads = destination.base is None
    host, device = (source, destination) if uploads else (destination, source)
    assert host.base is not None
    transfer = Transfer(uploads, host.base, host.offset, device.offset, placed.node.output.nbytes)
    return Commands("upload" if uploads else "download", (transfer,))
