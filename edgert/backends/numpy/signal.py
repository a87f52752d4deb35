"""The Fourier transform and the parts of complex values.

The reference works in float64 and rounds once. Doing the same keeps the quantized layers behind a spectrogram equal.
"""

from __future__ import annotations

import numpy as np

from edgert.backends.numpy.kernel import FLOAT, Function, kernel
from edgert.backends.protocol import Context
from planner.graph import Array, Node
from planner.ops.signal import fft_lengths, is_one_dimensional

_COMPLEX = ("complex64", "complex128")


@kernel("RFFT2D", types=FLOAT)
def _rfft2d(node: Node, context: Context) -> Function:
    height, width = fft_lengths(node)
    if is_one_dimensional(node):
        return lambda signal, _: np.fft.rfft(signal.astype(np.float64), width)
    # Cropping first keeps the work within the output's size.
    return lambda signal, _: np.fft.rfft2(signal[..., :height, :width].astype(np.float64), (height, width))


def _magnitude(values: Array) -> Array:
    if values.dtype == np.complex128:
        return np.hypot(values.real, values.imag)
    # These squares are exact, and unlike numpy's own float32 routine a square root is the same on every CPU.
    return np.sqrt(np.square(values.real, dtype=np.float64) + np.square(values.imag, dtype=np.float64))


@kernel("COMPLEX_ABS", types=_COMPLEX)
def _complex_abs(node: Node, context: Context) -> Function:
    return _magnitude


@kernel("REAL", types=_COMPLEX)
def _real(node: Node, context: Context) -> Function:
    return lambda values: values.real.copy()


@kernel("IMAG", types=_COMPLEX)
def _imag(node: Node, context: Context) -> Function:
    return lambda values: values.imag.copy()
