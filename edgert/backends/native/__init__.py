"""The native backend: C kernels for the hot operators, and the choice of an instruction set for them at run time."""

from __future__ import annotations

import os

from edgert.lazy import errors

VARIABLE = "EDGERT_ISA"


def supported_isas() -> tuple[str, ...]:
    """The instruction sets that this CPU runs, slowest first; none without the compiled module."""
    try:
        from edgert.backends.native._core import isas
    except ImportError:
        return ()
    return isas()


def available() -> bool:
    return bool(supported_isas())


def current_isa() -> str:
    """What a model that is loaded now will use: the one that EDGERT_ISA names, else the fastest."""
    supported = supported_isas()
    if not supported:
        raise errors.DeviceError(
            "the native backend was not compiled; install a C compiler and Python's headers and install edgert "
            'again, or use backend="numpy"'
        )
    name = os.environ.get(VARIABLE, "").strip().lower() or supported[-1]
    if name not in supported:
        raise errors.DeviceError(
            f"{VARIABLE} is {name!r}, but this CPU runs only {', '.join(supported)}; change or unset it"
        )
    return name
