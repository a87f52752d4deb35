"""Turns a model, a device and the backends' capabilities into a plan. Internal: programs use `edgert`."""

__all__: list[str] = []
