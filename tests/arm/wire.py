"""Pickles that any numpy can read, for the way between the host and the emulated Python."""

import io
import pickle
from types import MappingProxyType

import numpy as np


def _array(dtype, shape, content):
    return np.frombuffer(content, dtype).reshape(shape).copy()


def _scalar(dtype, content):
    return np.frombuffer(content, dtype)[0]


class _Pickler(pickle.Pickler):
    def reducer_override(self, value):
        if isinstance(value, np.ndarray):
            return _array, (value.dtype.str, value.shape, value.tobytes())
        if isinstance(value, np.generic):
            return _scalar, (value.dtype.str, value.tobytes())
        if isinstance(value, MappingProxyType):
            return dict, (dict(value),)
        return NotImplemented


def dumps(value):
    stream = io.BytesIO()
    _Pickler(stream, protocol=4).dump(value)
    return stream.getvalue()
