"""Reads and writes TFLite files. The writing side loads on first use, as running a model does not need it."""

from __future__ import annotations

from collections.abc import Sequence

from planner.graph import Model
from planner.tflite.reader import read_model

__all__ = ["read_model", "with_offline_plan", "write_model"]


def write_model(model: Model) -> bytes:
    """The model as a file. Options that an operator leaves out take the schema's defaults."""
    from planner.tflite.writer import encode_model

    return encode_model(model)


def with_offline_plan(model: Model, offsets: Sequence[Sequence[int]]) -> bytes:
    """The model's file with TFLite Micro's offline plan: an arena offset, or -1, per tensor of each subgraph."""
    from planner.tflite.offline import add_offline_plan

    return add_offline_plan(model, offsets)
