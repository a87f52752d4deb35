"""Puts off imports until a name is used, so that a start from the cache loads neither the planner nor the backends."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

# Every module of edgert is read after this moment, so the code in this process is the files as they have stood since.
IMPORTED_AT = time.time_ns()


def _imported(name: str) -> Any:
    __import__(name)  # `importlib` itself would be one more module to load
    return sys.modules[name]


def on_first_use(
    namespace: dict[str, Any], sources: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. `sources` has, for each module, the names to take from it.

    A submodule can be listed under its own name.
    """
    modules = {name: module for module, names in sources.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        module = _imported(modules[name])
        # Importing a submodule has already put it there.
        namespace.update(
            {each: getattr(module, each) for each in sources[modules[name]].split() if each not in namespace}
        )
        return namespace[name]

    return find, lambda: sorted({*namespace, *modules})


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(_imported(self._name), name)


# The parts of the planner that the runtime needs to word an error, and otherwise not at all.
if TYPE_CHECKING:
    from planner import errors as errors
    from planner import graph as graph
    from planner import text as text
else:
    errors, graph, text = _Module("planner.errors"), _Module("planner.graph"), _Module("planner.text")
