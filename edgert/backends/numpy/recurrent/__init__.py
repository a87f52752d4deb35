"""Kernels that keep state in variable tensors, which they update in place."""

from edgert.backends.numpy.recurrent import sequence, svdf

__all__ = ["sequence", "svdf"]
