"""Finds backends by id: ours by import, and other packages' through the `edgert.backends` entry points."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from importlib import import_module

from edgert.backends.protocol import Backend
from planner.errors import DeviceError, InputError
from planner.options import Options
from planner.text import quoted

_BUILT_IN = {
    "native": ("native.backend", "NativeBackend"),
    "numpy": ("numpy", "NumpyBackend"),
    "opencl": ("opencl", "OpenCLBackend"),
    "tosa": ("tosa", "TosaBackend"),
}
_GROUP = "edgert.backends"
_NOT_BUILT = (
    "edgert was installed without a C compiler, so it uses the slower numpy backend; "
    "install a compiler and then edgert again, or choose backend='numpy' to silence this"
)


def backend_ids(asked: Sequence[str], *, here: bool) -> tuple[str, ...]:
    """The user's order, then what other operators fall back to: native unless numpy was named, and numpy last.

    A plan that is to run `here` counts on the native backend only if it was built.
    """
    ids = [name for name in asked if name != "auto"]
    if "numpy" in ids:
        ids = ids[: ids.index("numpy")]
    elif not here or import_module("edgert.backends.native").available():
        ids.append("native")
    elif "native" not in ids:
        warnings.warn(_NOT_BUILT, stacklevel=4)
    return (*dict.fromkeys(ids), "numpy")


def make_backends(ids: Sequence[str], options: Options) -> tuple[Backend, ...]:
    for name in options.backend_options:
        if name not in ids:
            raise InputError(f"backend_options has options for {quoted(name)}, but the backends are {', '.join(ids)}")
    return tuple(backend_class(name)(options.backend_options.get(name, {}), options.rounding) for name in ids)


def backend_class(name: str) -> type[Backend]:
    if name in _BUILT_IN:
        module, kind = _BUILT_IN[name]
        return getattr(import_module(f"edgert.backends.{module}"), kind)
    from importlib.metadata import entry_points

    offered = {point.name: point for point in entry_points(group=_GROUP)}
    if name not in offered:
        raise InputError(f"there is no backend {quoted(name)}; choose from auto, {', '.join([*_BUILT_IN, *offered])}")
    try:
        return offered[name].load()
    except (ImportError, AttributeError) as error:
        raise DeviceError(f"the backend {quoted(name)} cannot be loaded: {error}") from error
