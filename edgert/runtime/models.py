"""Opens each model once, however many runners use it, so that they share its mapping and its packed weights."""

from __future__ import annotations

import os
import threading
from collections.abc import Hashable
from weakref import WeakValueDictionary

from edgert.runtime.weights import WeightsManager
from planner.errors import ModelError
from planner.graph import Model
from planner.tflite import read_model
from planner.tflite.digest import digest

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview


class OpenModel:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.weights = WeightsManager(model.source)


_open: WeakValueDictionary[Hashable, OpenModel] = WeakValueDictionary()
_lock = threading.Lock()


def open_model(source: ModelSource) -> OpenModel:
    key = _identity(source)
    with _lock:
        found = _open.get(key)
    if found is None:
        opened = OpenModel(read_model(source))
        with _lock:
            found = _open.setdefault(key, opened)
    return found


def _identity(source: ModelSource) -> Hashable:
    if isinstance(source, bytes | bytearray | memoryview):
        return digest(source if memoryview(source).contiguous else bytes(source))
    if not isinstance(source, str | os.PathLike):
        raise ModelError(f"a model is a path or bytes, not {type(source).__name__}")
    try:
        status = os.stat(source)
    except (OSError, ValueError):
        return object()  # the reader says what is wrong
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
