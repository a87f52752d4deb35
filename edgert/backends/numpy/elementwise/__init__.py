"""The kernels of operators that work element by element."""

from edgert.backends.numpy.elementwise import activations, arithmetic, conversion, functions, logic

__all__ = ["activations", "arithmetic", "conversion", "functions", "logic"]
