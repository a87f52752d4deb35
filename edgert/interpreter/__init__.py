"""The interface of `tflite_runtime.interpreter`, so that a program moves to edgert by changing one import."""

from __future__ import annotations

import sys
from types import ModuleType

from edgert.interpreter._interpreter import Delegate, Interpreter, OpResolverType, SignatureRunner, load_delegate

__all__ = ["Delegate", "Interpreter", "OpResolverType", "SignatureRunner", "install", "load_delegate"]

_PACKAGES = ("tflite_runtime", "ai_edge_litert")


def install() -> None:
    """Makes `tflite_runtime.interpreter` and `ai_edge_litert.interpreter` this module, in this process."""
    ours = sys.modules[__name__]
    for name in _PACKAGES:
        replaced = sys.modules.get(f"{name}.interpreter")
        if replaced is not None and replaced is not ours:
            # Code that imported it earlier still holds it.
            vars(replaced).update({each: getattr(ours, each) for each in __all__ if each != "install"})
        sys.modules[f"{name}.interpreter"] = vars(_package(name))["interpreter"] = ours


def _package(name: str) -> ModuleType:
    """The real one if it is installed, so that its other modules can still be imported."""
    from importlib import import_module
    from importlib.machinery import ModuleSpec

    try:
        return import_module(name)
    except ImportError:
        package = sys.modules[name] = ModuleType(name)
        package.__spec__, package.__path__ = ModuleSpec(name, None, is_package=True), []
        return package
