"""The OpenCL backend's side of the protocol: its capabilities and options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from edgert.backends.opencl.launch import MEMORY
from edgert.backends.opencl.lowering import LOWERINGS, refusal
from edgert.backends.protocol import Backend, Context, Segment, Workload
from planner.capabilities import INTERNAL, Capabilities
from planner.errors import DeviceError, InputError
from planner.text import quoted

if TYPE_CHECKING:
    from edgert.backends.opencl.device import DeviceArena, OpenCLDevice

_OPTIONS = ("platform", "device")


class OpenCLBackend(Backend):
    capabilities = Capabilities(
        "opencl",
        refusal,
        folds=frozenset({"explicit_padding", "input_layout", "output_layout"}),
        memory=MEMORY,
        # Kernels take offsets into one buffer, so no device needs more; this starts each tensor on a cache line.
        alignment=128,
        step_cost=200_000,
    )

    def __init__(self, options: Mapping[str, Any], rounding: str) -> None:
        for name, value in options.items():
            if name not in _OPTIONS:
                raise InputError(f"the opencl backend has no option {quoted(str(name))}; it takes platform and device")
            if type(value) not in (int, str):
                raise InputError(f"the opencl backend's {name} must be a number or part of a name, not {value!r}")
        self._platform, self._choice = (str(options.get(name, "")) for name in _OPTIONS)
        self._device: OpenCLDevice | None = None

    def types(self) -> Mapping[str, Sequence[str]]:
        return {kind: lowering.types for kind, lowering in LOWERINGS.items() if kind not in INTERNAL}

    def pack(self, segment: Segment, context: Context) -> Workload:
        device = self._open()
        from edgert.backends.opencl.workload import OpenCLWorkload

        return OpenCLWorkload(segment, context, device)

    def allocate(self, size: int) -> DeviceArena:
        return self._open().allocate(size)

    def _open(self) -> OpenCLDevice:
        if self._device is None:
            try:
                from edgert.backends.opencl.device import open_device
            except ImportError as error:
                raise DeviceError(
                    f"the opencl backend needs pyopencl ({error}). Install it with: pip install 'edgert[opencl]'"
                ) from None
            self._device = open_device(self._platform, self._choice)
        return self._device
