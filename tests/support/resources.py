"""Shows that repeating something leaks nothing."""

import gc
import os
from pathlib import Path

from tests.support.environment import need


def usage():
    """Resident bytes, threads and file descriptors."""
    need(Path("/proc/self/statm").exists(), "Linux")
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE"), len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))


def assert_flat(action, times):
    for n in range(times // 5):
        action(n)
    before = usage()
    for n in range(times):
        action(n)
    after = usage()
    assert after[0] - before[0] < 1 << 20
    assert after[1] <= before[1] and after[2] <= before[2]
