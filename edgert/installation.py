"""Where edgert's two packages lie, and the check that nothing hides the second."""

import os
import sys
import time

ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
IMPORTED_AT = time.time_ns()


def require_own_planner() -> None:
    """`planner` is a common name, and a program's own module of that name comes before an installed one."""
    if "planner" in sys.modules:
        found = getattr(sys.modules["planner"], "__spec__", None)
    else:
        # The finders are asked directly, as importing `importlib.util` would slow every start.
        found = next(
            filter(None, (getattr(each, "find_spec", _no_spec)("planner", None) for each in sys.meta_path)), None
        )
    if found is None:
        return
    path = found.origin or next(iter(found.submodule_search_locations or ()), "")
    ours = os.path.join(ROOT, "planner")
    if os.path.dirname(path) != ours and os.path.realpath(os.path.dirname(path)) != os.path.realpath(ours):
        raise ImportError(
            f"{path} hides edgert's own package `planner`, which is in {ours}. "
            "Rename it, or move it out of the folders in sys.path"
        )


def _no_spec(name: str, path: None) -> None:
    """Stands in for a finder that is too old to have `find_spec`."""
