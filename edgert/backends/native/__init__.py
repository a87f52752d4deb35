"""The native backend: C kernels for the hot operators, with the instruction set chosen at run time."""

from typing import TYPE_CHECKING

from edgert.backends.native.isa import available, current_isa, supported_isas
from edgert.lazy import on_first_use

if TYPE_CHECKING:
    from edgert.backends.native.backend import NativeBackend
else:
    __getattr__, __dir__ = on_first_use(globals(), {"edgert.backends.native.backend": "NativeBackend"})

__all__ = ["NativeBackend", "available", "current_isa", "supported_isas"]
