"""The peers' ways to choose kernels, which are resolvers and delegates. edgert has neither choice."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any

from edgert.lazy import text

if TYPE_CHECKING:
    from collections.abc import Mapping

NO_DELEGATES = (
    "edgert loads no delegates. Leave it out to run on the CPU, with a model that was not compiled for an "
    'accelerator, or use edgert.Runner(model, backend="opencl") for a GPU'
)


class OpResolverType(enum.Enum):
    """Every one gives the reference kernels' results."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class _NoDelegate(ValueError, OSError):
    """The peers raise either, and programs catch one or the other to fall back to the CPU."""


class Delegate:
    """Never made: asking for one raises the error on which programs fall back to the CPU."""

    def __init__(self, library: str, options: Mapping[str, Any] | None = None) -> None:
        raise _NoDelegate(f"cannot load the delegate {text.quoted(library)}: {NO_DELEGATES}")


def load_delegate(library: str, options: Mapping[str, Any] | None = None) -> Delegate:
    return Delegate(library, options)
