"""Checked reading of the small operands that give an operator its axes, sizes and positions."""

from __future__ import annotations

from planner import limits
from planner.errors import NumberFormatError
from planner.graph import Node, Shape, Tensor, describe

INDEX_TYPES = ("int32", "int64")


def require_counts(node: Node, *inputs: int, outputs: int = 1) -> None:
    """`inputs` are the numbers of inputs that the operator may have."""
    if len(node.inputs) not in inputs or len(node.outputs) != outputs:
        node.require(
            False,
            f"has {len(node.inputs)} inputs and {len(node.outputs)} outputs; "
            f"it needs {' or '.join(map(str, inputs))} and {outputs}",
        )


def require_format(node: Node, condition: object, problem: str) -> None:
    """`Node.require`, for a condition on types, scales or zero points."""
    if not condition:
        raise NumberFormatError(f"{node.op} {problem}")


def require_divisor(node: Node, tensor: Tensor, what: str) -> None:
    """A scale of zero makes every value zero. It is harmless until an operator has to divide by it."""
    if tensor.quantization and not tensor.quantization.scales.all():
        raise NumberFormatError(
            f"{node.op} has a scale of zero for {what}, and would divide by it. Converters write that for a tensor "
            "that stayed zero during calibration: quantize the model again, with data that makes it vary"
        )


def require_same_type(node: Node, first: Tensor, *others: Tensor) -> None:
    for other in others:
        require_format(
            node, other.type == first.type, f"mixes {first.type} with {other.type} where the types must match"
        )


def checked_input(node: Node, *counts: int) -> Shape:
    """The shape of input 0, for an operator with one output of the same type."""
    require_counts(node, *counts)
    require_same_type(node, node.input(0), node.output)
    return node.input(0).shape


def require_type(node: Node, tensor: Tensor, what: str, types: tuple[str, ...] = INDEX_TYPES) -> None:
    require_format(node, tensor.type in types, f"needs its {what} as {' or '.join(types)}, not {tensor.type}")


def require_scalar(node: Node, position: int, what: str) -> None:
    tensor = node.input(position)
    node.require(tensor.size == 1, f"needs one value as its {what}, not {describe(tensor.type, tensor.shape)}")


def integers(node: Node, position: int, what: str, count: int | None = None) -> Shape:
    """An input's values, flattened: `count` of them, or by default at most one for each possible axis."""
    tensor = node.input(position)
    require_type(node, tensor, what, ("int16", *INDEX_TYPES))
    if count is None:
        node.require(tensor.size <= limits.RANK, f"has {tensor.size} values in its {what}; the limit is {limits.RANK}")
    else:
        node.require(tensor.size == count, f"has {tensor.size} values in its {what}, and needs {count}")
    return tuple(node.value(position).reshape(-1).tolist()) if tensor.size else ()


def extents(node: Node, position: int, what: str, count: int | None = None) -> Shape:
    """The same, where no value may be negative."""
    values = integers(node, position, what, count)
    node.require(min(values, default=0) >= 0, f"has a negative value in its {what} {list(values)}")
    return values


def checked_axis(node: Node, axis: int, rank: int) -> int:
    """The axis counted from the front."""
    node.require(-rank <= axis < rank, f"names axis {axis} of a tensor of rank {rank}")
    return axis % rank


def with_extent(shape: Shape, axis: int, *replacement: int) -> Shape:
    """The shape with one extent replaced by any number of others."""
    return (*shape[:axis], *replacement, *shape[axis + 1 :])
