"""A progress bar on a terminal's last line."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from edgert.cli.streams import flush_answer, write_aside

_WIDEST = 40


@contextmanager
def progress(done: int, total: int) -> Iterator[None]:
    """Shows the bar while one item is worked on, and wipes it so that the result can be printed. Logs get none."""
    if total < 2 or not sys.stderr.isatty():
        yield
        return
    count = f"{done:,}/{total:,}"
    width = max(1, min(_WIDEST, shutil.get_terminal_size().columns - len(count) - 4))
    bar = f"[{'#' * (width * done // total):-<{width}}] {count}"
    flush_answer()
    write_aside(bar + "\r")
    try:
        yield
    finally:
        write_aside(" " * len(bar) + "\r")
