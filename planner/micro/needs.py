"""The buffers that TFLite Micro's reference kernels ask for, as 64-bit builds count them."""

from __future__ import annotations

import math
from typing import NamedTuple

from planner.graph import Node, align
from planner.micro.rules import scale_count

ALIGNMENT = 16  # of every buffer that a kernel is given
POINTER = 8
_RING_HEADER = 40
_FFT_HEADER = 288


class KernelMemory(NamedTuple):
    kept: int = 0  # the bytes that stay for the life of the interpreter
    scratch: tuple[int, ...] = ()  # each is placed by itself, and lives while the operator runs


def aligned(*sizes: int) -> int:
    return sum(align(size, ALIGNMENT) for size in sizes)


def none(node: Node) -> KernelMemory:
    return KernelMemory()


def output_shape(node: Node) -> KernelMemory:
    """For a kernel that works its output's shape out again, and cannot write it into the file."""
    return KernelMemory(aligned(4 + 4 * len(node.output.shape)))


def multipliers(channels: int) -> int:
    """A multiplier and a shift for each channel."""
    return 2 * aligned(4 * channels)


def _unpacked(node: Node) -> tuple[int, ...]:
    weights = node.input(1)
    return (weights.size,) if weights.type == "int4" else ()


def convolution(node: Node) -> KernelMemory:
    return KernelMemory(multipliers(node.output.shape[-1]), _unpacked(node))


def fully_connected(node: Node) -> KernelMemory:
    scales = scale_count(node.input(1))
    return KernelMemory(multipliers(scales) if scales > 1 and node.output.type != "float32" else 0, _unpacked(node))


def transpose_conv(node: Node) -> KernelMemory:
    output, bias = node.output, node.optional(3)
    sums = {"int8": (4 * output.size,), "int16": (8 * output.size,)}.get(output.type, ())
    widened = (8 * bias.size,) if bias and bias.type == "int16" else ()
    return KernelMemory(multipliers(node.input(1).shape[0]), sums + widened)


def batch_matmul(node: Node) -> KernelMemory:
    """The left side is kept transposed if `adj_x` is set, and the right side unless `adj_y` is."""
    kept = output_shape(node).kept + (0 if node.output.type == "float32" else 32)
    for position, copied in enumerate((node.options["adj_x"], not node.options["adj_y"])):
        if copied:
            side = node.input(position)
            kept += aligned(3 * POINTER, 4 + 4 * len(side.shape), side.nbytes)
    return KernelMemory(kept)


def reduction(node: Node) -> KernelMemory:
    sums = (4 * node.output.size,) if node.kind in ("MEAN", "SUM") and node.output.type != "float32" else ()
    return KernelMemory(0, (*sums, 4 * len(node.input(0).shape), 4 * node.input(1).size))


def softmax(node: Node) -> KernelMemory:
    return KernelMemory(2 * aligned(2 * 513) if node.input(0).type == "int16" else 0)


def int8_scaling(node: Node) -> KernelMemory:
    """For a kernel that has no record of its own unless it rescales."""
    return KernelMemory(48 if node.output.type == "int8" else 0)


def add_n(node: Node) -> KernelMemory:
    return KernelMemory(int8_scaling(node).kept, (POINTER * len(node.inputs),))


def mirror_pad(node: Node) -> KernelMemory:
    return KernelMemory(0, (4 * len(node.input(0).shape),) * 2)


def lstm(node: Node) -> KernelMemory:
    return KernelMemory(0, (node.input(19).nbytes,) * 4)


def svdf(node: Node) -> KernelMemory:
    filtered = 4 * node.input(0).shape[0] * node.input(1).shape[0]
    return KernelMemory(0, (filtered, 4 * node.output.size) if node.output.type == "int8" else (filtered,))


def detection(node: Node) -> KernelMemory:
    boxes, most, classes = node.input(0).shape[1], _count(node, "max_detections"), _count(node, "num_classes")
    per_box = (1, 16, 4 * node.input(1).shape[2], 4, 4, 4 * most, 4 * most, 4, 4 * most)
    return KernelMemory(0, tuple(boxes * size for size in (*per_box, 4 * max(classes, most), 4 * min(boxes, most))))


def ethos_u(node: Node) -> KernelMemory:
    """The address and the size of each operand, for the driver."""
    return KernelMemory(0, (8 * (len(node.inputs) + len(node.outputs)),) * 2)


def decode(node: Node) -> KernelMemory:
    """A decoder for each output, as large as the largest kind."""
    return KernelMemory(aligned(POINTER * len(node.outputs)) + 128 * len(node.outputs))


def _count(node: Node, name: str, least: int = 0) -> int:
    value = node.options.get(name)
    node.require(isinstance(value, int) and least <= value < 2**31, f"needs a count as its option {name}")
    return int(node.options[name])


def _rings(node: Node, capacity: int) -> KernelMemory:
    """One for each row of the input, with two tables of their addresses. A ring holds its int16 samples twice."""
    rows = math.prod(node.input(0).shape[:-1])
    return KernelMemory(2 * aligned(POINTER * rows) + rows * aligned(_RING_HEADER + 4 * capacity))


def delay(node: Node) -> KernelMemory:
    return _rings(node, node.input(0).shape[-1] + _count(node, "delay_length"))


def framer(node: Node) -> KernelMemory:
    return _rings(node, align(_count(node, "frame_size"), _count(node, "frame_step", 1)))


def stacker(node: Node) -> KernelMemory:
    frames = _count(node, "stacker_left_context") + 1 + _count(node, "stacker_right_context")
    return _rings(node, frames * _count(node, "num_channels"))


def overlap_add(node: Node) -> KernelMemory:
    frames = node.input(0)
    rows = math.prod(frames.shape[:-2])
    return KernelMemory(aligned(POINTER * rows) + rows * aligned(frames.shape[-1] * frames.dtype.itemsize))


def filter_bank(node: Node) -> KernelMemory:
    """A 64-bit sum for each channel and one more, or a 32-bit estimate of each channel's noise."""
    channels = _count(node, "num_channels")
    return KernelMemory(aligned(8 * (channels + 1) if node.kind == "SignalFilterBank" else 4 * channels))


def fft(node: Node) -> KernelMemory:
    """The twiddle factors and working space come to 1.25 complex numbers a sample."""
    size = _count(node, "fft_length") * node.output.dtype.itemsize
    return KernelMemory(aligned(_FFT_HEADER + size * 5 // 2), (size,) if node.kind == "SignalRfft" else ())
