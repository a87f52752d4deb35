"""Kernels that choose among overlapping boxes."""

from edgert.backends.numpy.detection import postprocess, suppression

__all__ = ["postprocess", "suppression"]
