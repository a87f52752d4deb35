"""Gives buffers their offsets in an arena, seeing only size, lifetime, alignment and traffic."""

from planner.placement.arena import place
from planner.placement.buffers import Buffer, lower_bound
from planner.placement.regions import place_in_regions

__all__ = ["Buffer", "lower_bound", "place", "place_in_regions"]
