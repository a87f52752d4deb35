"""`edgert devices`: the bundled devices, this machine, or device files as they were understood."""

from __future__ import annotations

import argparse

from edgert.cli.output import YES, print_json, print_table, say
from edgert.runtime.plans import find_device
from planner.device import Device, bundled_devices, load_device
from planner.device.document import device_to_json
from planner.device.sizes import format_size

_HERE = "(default)"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("devices", nargs="*", metavar="DEVICE", help="show these names or files in full, in bytes")


def main(args: argparse.Namespace) -> int:
    devices = {name: load_device(name) for name in args.devices} or bundled_devices()
    if args.json:
        listed = [{"id": name, **device_to_json(device)} for name, device in devices.items()]
        print_json({"devices": listed, "this_machine": device_to_json(find_device(None))})
    elif args.devices:
        for number, device in enumerate(devices.values()):
            if number:
                say()
            print_table(_in_full(device))
    else:
        rows = [_in_brief(name, device) for name, device in {**devices, _HERE: find_device(None)}.items()]
        print_table(rows, ("device", "name", "cpu", "runtime", "memory"))
    return YES


def _cpu(device: Device) -> str:
    return f"{device.cores} x {device.core} ({device.arch})"


def _in_brief(name: str, device: Device) -> tuple[str, ...]:
    memory = " + ".join(format_size(region.size) for region in device.memory)
    flash = f", {format_size(device.flash)} flash" if device.flash else ""
    return name, device.name, _cpu(device), device.runtime, memory + flash


def _in_full(device: Device) -> list[tuple[str, str]]:
    sizes = [(f"memory {region.name}", region.size) for region in device.memory]
    sizes += [(f"cache {level}", getattr(device, level)) for level in ("line", "l1d", "l2", "l3")]
    sizes += [("alignment", device.alignment), ("flash", device.flash)]
    return [
        ("name", device.name),
        ("cpu", " ".join((_cpu(device), *device.features))),
        ("runtime", device.runtime),
        *((label, f"{size:,} bytes") for label, size in sizes if size),
    ]
