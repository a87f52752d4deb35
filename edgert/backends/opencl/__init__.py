"""The OpenCL backend. Planning needs neither pyopencl nor a device."""

from edgert.backends.opencl.backend import OpenCLBackend

__all__ = ["OpenCLBackend"]
