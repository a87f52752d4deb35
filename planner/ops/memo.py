"""Remembers an answer about an operator, which planning, verifying and packing would each work out again."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from planner.graph import Node, Operator

_Answer = TypeVar("_Answer")


def per_node(function: Callable[[Node], _Answer]) -> Callable[[Node], _Answer]:
    """Keeps the last answer for each operator while that lives, and gives it again for the very same tensors."""
    answers: WeakKeyDictionary[Operator, tuple[object, _Answer]] = WeakKeyDictionary()

    @wraps(function)
    def remembered(node: Node) -> _Answer:
        known = answers.get(node.op)
        if known is not None and known[0] == node[1:]:
            return known[1]
        answer = function(node)
        # An operator that is shaped during a run carries that run's arrays, which must not be kept.
        if all(tensor is None or tensor.data is None for tensor in node.inputs[:1]):
            answers[node.op] = (node[1:], answer)
        return answer

    return remembered
