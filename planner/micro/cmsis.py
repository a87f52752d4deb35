"""The buffers that TFLite Micro's CMSIS-NN kernels ask for on a Cortex-M, in place of the reference kernels'.

Where a size depends on the compiler, or on whether the build favours speed or size, the larger is taken.
"""

from __future__ import annotations

from collections.abc import Callable

from planner.device import Device
from planner.graph import Node, align
from planner.micro import needs
from planner.micro.kernels import KERNELS
from planner.micro.needs import KernelMemory
from planner.micro.rules import scale_count
from planner.ops.window import Window, window_of

SCALAR, DSP, HELIUM = "scalar", "dsp", "helium"
_CORES = {
    **dict.fromkeys(("m0", "m0+", "m0plus", "m1", "m3", "m23", "armv6-m", "armv7-m", "armv8-m.base"), SCALAR),
    **dict.fromkeys(("m4", "m4f", "m7", "m7f", "m33", "m33f", "m35p", "armv7e-m", "armv8-m.main"), DSP),
    **dict.fromkeys(("m52", "m55", "m85", "armv8.1-m.main"), HELIUM),
}
_HELIUM_BLOCK = 124  # the channels that a depthwise convolution takes at a time


def variant_of(device: Device) -> str | None:
    """Which of CMSIS-NN's kernels the core runs, or None if it is no Cortex-M."""
    core = device.core.lower().rpartition("cortex")[2].strip("-_ ")
    return _CORES.get(core) or _CORES.get(device.arch.lower())


def refusal(node: Node) -> str | None:
    """Why a build must use the reference kernel for an operator that CMSIS-NN otherwise replaces."""
    if node.kind == "FULLY_CONNECTED" and node.output.type == "int16" and scale_count(node.input(1)) > 1:
        return "int16 needs one scale for the weights"
    if node.kind in ("FULLY_CONNECTED", "BATCH_MATMUL", "TRANSPOSE") and len(node.output.shape) > 4:
        return "the rank is above 4"
    return None


def buffers(node: Node, variant: str) -> KernelMemory:
    reference = KERNELS[node.kind].buffers(node)
    own = _BUFFERS.get(node.kind)
    if own is None or node.output.type == "float32" or refusal(node):
        return reference
    kept, scratch = own(node, variant, reference)
    return KernelMemory(kept, tuple(size for size in scratch if size))


def _columns(values: int, variant: str) -> int:
    """Room for the windows that are multiplied at once: four of int8 with Helium, or else two widened to int16."""
    return 4 * align(values, 16 if variant == HELIUM else 4)


def _int8_convolution(window: Window, depth: int, variant: str) -> int:
    """`depth` is the filter's, which is less than the input's if the convolution has groups."""
    _, y, x, channels = window
    whole = depth == channels and x.dilation == 1
    if whole and y.kernel == x.kernel == y.dilation == 1 and y.before == x.before == 0:
        return 4 * channels if variant == DSP and y.stride == x.stride == 1 else 0
    if variant == HELIUM and whole and y.size == y.kernel == 1 and x.stride * channels % 4 == 0:
        # A single row is read in place, and only its padded ends are copied.
        padding = (x.out_size - 1) * x.stride + x.kernel - x.size
        odd = padding % 2 if padding > 0 else -(padding % 2)
        left, right = (max(1, -(-pad // x.stride)) if pad else 0 for pad in (x.before, x.before + odd))
        if left + right <= x.out_size:
            return channels * max(x.kernel + x.before, x.kernel - 1 + (right if odd else x.before))
    return _columns(y.kernel * x.kernel * channels, variant)


def _convolution(node: Node, variant: str, reference: KernelMemory) -> KernelMemory:
    window = window_of(node)
    if node.output.type == "int8":
        return KernelMemory(reference.kept, (_int8_convolution(window, node.input(1).shape[3], variant),))
    values = window.y.kernel * window.x.kernel * window.channels
    return KernelMemory(reference.kept, (8 * align(values, 8) if variant == HELIUM else 4 * values,))


def _depthwise(node: Node, variant: str, reference: KernelMemory) -> KernelMemory:
    window, weights = window_of(node), node.input(1)
    batch, y, x, channels = window
    taps, packed = y.kernel * x.kernel, weights.type == "int4"
    if node.output.type != "int8":
        size = 0
    elif variant == HELIUM and not packed and channels == 1 < weights.shape[3]:
        size = _int8_convolution(window, 1, variant) + weights.size  # run as a convolution, on transposed weights
    elif channels != weights.shape[3] or not batch == y.dilation == x.dilation == 1:
        size = 0
    elif variant == HELIUM:
        size = 4 * _HELIUM_BLOCK * taps
    else:
        direct = variant == SCALAR or (y.kernel == x.kernel == 3 and max(y.before, x.before) <= 1)
        size = 2 * channels * taps if packed or not direct else 0
    return KernelMemory(reference.kept, (size,))


def _weight_sums(rows: int, variant: str) -> int:
    return needs.aligned(4 * rows) if variant == HELIUM else 0


def _fully_connected(node: Node, variant: str, reference: KernelMemory) -> KernelMemory:
    weights, channels = node.input(1), node.output.shape[-1]
    if node.output.type != "int8" or weights.type == "int4":
        return KernelMemory(reference.kept)
    depth = weights.shape[-1]
    if len(node.output.shape) > 2 and depth % 4 == 0:  # run as a 1x1 convolution, which takes scales by channel
        return KernelMemory(
            reference.kept, (0 if scale_count(weights) > 1 else 8 * channels, 4 * depth * (variant == DSP))
        )
    return KernelMemory(reference.kept + _weight_sums(channels, variant))


def _batch_matmul(node: Node, variant: str, reference: KernelMemory) -> KernelMemory:
    return KernelMemory(reference.kept, (_weight_sums(node.output.shape[-1], variant) * (node.output.type == "int8"),))


def _transpose_conv(node: Node, variant: str, reference: KernelMemory) -> KernelMemory:
    if node.output.type != "int8":
        return reference
    weights, stride_y, stride_x = node.input(1), node.options["stride_h"], node.options["stride_w"]
    channels, height, width, depth = weights.shape
    if max(stride_y, stride_x) <= 2 and depth > 16:  # run as a convolution, on reversed weights
        return KernelMemory(reference.kept, (_columns(height * width * depth, variant), weights.size))
    row = (node.input(2).shape[2] - 1) * stride_x + max(width, stride_y)
    return KernelMemory(reference.kept, (4 * channels * row * max(height, stride_y),))


def _average_pool(node: Node, variant: str, reference: KernelMemory) -> KernelMemory:
    return KernelMemory(0, (4 * node.output.shape[-1] * (variant == DSP),))


def _svdf(node: Node, variant: str, reference: KernelMemory) -> KernelMemory:
    return KernelMemory(_weight_sums(node.input(1).shape[0], variant), reference.scratch)


def _lstm(node: Node, variant: str, reference: KernelMemory) -> KernelMemory:
    """The gates' parameters again, and a sum for each row of its eight matrices, in the bias's type."""
    return KernelMemory(256 + 8 * needs.aligned(node.input(12).nbytes), reference.scratch[:3])


_BUFFERS: dict[str, Callable[[Node, str, KernelMemory], KernelMemory]] = {
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _depthwise,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    "TRANSPOSE_CONV": _transpose_conv,
    "AVERAGE_POOL_2D": _average_pool,
    "SVDF": _svdf,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
}
