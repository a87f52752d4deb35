"""Finds the target device: a YAML file or a bundled board."""

from __future__ import annotations

import os

from planner.device.description import Device, Region
from planner.errors import DeviceError
from planner.text import quoted

__all__ = ["Device", "Region", "bundled_devices", "load_device"]

_SUFFIX = ".yaml"


def load_device(spec: str | os.PathLike[str] | Device) -> Device:
    """A bare name means the bundled device; with a suffix, a file of that name comes first."""
    if isinstance(spec, Device):
        return spec
    if not isinstance(spec, str | os.PathLike):
        raise DeviceError(f"a device is a path or the name of a bundled device, not {type(spec).__name__}")
    path = os.fspath(spec)
    bundled = _bundled_paths()
    name = path.lower().removesuffix(_SUFFIX).removesuffix(".yml")
    if name in bundled and (name == path.lower() or not os.path.isfile(path)):
        path = bundled[name]
    elif not os.path.exists(path):
        from planner.device.document import nearest_hint

        raise DeviceError(
            f"{quoted(path, 4096)} is neither a file nor a bundled device."
            f"{nearest_hint(os.path.basename(name), list(bundled))} The bundled devices are {', '.join(bundled)}"
        )
    from planner.device.yaml_file import read_device_file

    return read_device_file(path)


def bundled_devices() -> dict[str, Device]:
    return {name: load_device(path) for name, path in _bundled_paths().items()}


def _bundled_paths() -> dict[str, str]:
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    # An installed package holds its own copy; a checkout has the folder at its top.
    for parent in (package, os.path.dirname(package)):
        folder = os.path.join(parent, "configs")
        files = os.listdir(folder) if os.path.isdir(folder) else []
        names = sorted(file.removesuffix(_SUFFIX) for file in files if file.endswith(_SUFFIX))
        if names:
            return {name: os.path.join(folder, name + _SUFFIX) for name in names}
    return {}
