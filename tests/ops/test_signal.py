"""The Fourier transform and complex parts against the peers."""

import numpy as np
import pytest

from planner.errors import ModelError
from tests.support.compare import compare, run_layers
from tests.support.models import Builder, constant, single, tensor


def fft_case(seed):
    """Lengths both crop and pad the signal."""
    rng = np.random.default_rng(seed)
    shape = [*rng.integers(1, 4, seed % 3), *rng.integers(1, 20, 2)]
    lengths = 2 ** rng.integers(1, 6, 2)
    if seed % 2:
        shape[-2] = lengths[0] = 1
    return single("RFFT2D", [tensor(shape), constant(lengths, "int32")], tensor([], "complex64"))


def spectrum_case(seed):
    rng = np.random.default_rng(seed)
    builder = Builder()
    signal = tensor([rng.integers(1, 9), 1, 400])
    spectrum = builder.add("RFFT2D", [signal, constant([1, 512])], tensor([], "complex64"))
    return builder.model([builder.add(kind, [spectrum], tensor([])) for kind in ("COMPLEX_ABS", "REAL", "IMAG")])


@pytest.mark.parametrize("seed", range(18))
def test_fft(seed):
    compare(fft_case(seed), seed=seed, tolerance=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_spectrum_parts(seed):
    compare(spectrum_case(seed), seed=seed, tolerance=1e-7)


@pytest.mark.parametrize("kind", ["COMPLEX_ABS", "REAL", "IMAG"])
def test_double_precision_parts(kind):
    values = np.random.default_rng(0).standard_normal((2, 3, 8)).view(np.complex128)
    compare(single(kind, [tensor(values.shape, "complex128")], tensor([], "float64")), [values], tolerance=1e-14)


def test_lengths_given_at_run_time():
    model = single("RFFT2D", [tensor([2, 5, 9]), tensor([2], "int32")], tensor([], "complex64"))
    signal = np.random.default_rng(0).standard_normal((2, 5, 9)).astype(np.float32)
    compare(model, [signal, np.array([4, 16], np.int32)], [signal, np.array([8, 4], np.int32)])


@pytest.mark.parametrize("lengths", [[1, 12], [0, 8], [-4, 8], [4]])
def test_bad_lengths_are_refused(lengths):
    model = single("RFFT2D", [tensor([4, 8]), constant(lengths)], tensor([], "complex64"))
    with pytest.raises(ModelError, match="lengths"):
        list(run_layers(model, [[np.zeros((4, 8), np.float32)]], "tflite"))
