"""The native backend: C kernels for the hot operators, with the instruction set chosen at run time."""

from edgert.backends.native.backend import NativeBackend
from edgert.backends.native.isa import available, current_isa, supported_isas

__all__ = ["NativeBackend", "available", "current_isa", "supported_isas"]
