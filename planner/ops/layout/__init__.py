"""Operators that change shapes or move elements, with no arithmetic on them."""

from planner.ops.layout import generating, joining, padding, permuting, reshaping, slicing

__all__ = ["generating", "joining", "padding", "permuting", "reshaping", "slicing"]
