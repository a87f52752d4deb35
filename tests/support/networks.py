"""Seeded random int8 networks with branches, for tests of planning."""

import numpy as np

from tests.support.models import Builder, constant, random_array, tensor

SCALE, ZERO = 0.05, -3


class Network(Builder):
    """Layers over tensors that all have one scale, so that any can meet any other."""

    def __init__(self, seed):
        super().__init__()
        self.rng = np.random.default_rng(seed)

    def activation(self, shape):
        return tensor(shape, "int8", SCALE, ZERO, name=f"t{len(self.tensors)}")

    def _window(self, x, kernel, stride, padding, dilation=1):
        span = (kernel - 1) * dilation + 1
        padding = padding if min(x.shape[1:3]) >= span else "SAME"
        extents = [-(-(size - (span - 1) * (padding == "VALID")) // stride) for size in x.shape[1:3]]
        return (x.shape[0], *extents), {"padding": padding, "stride_h": stride, "stride_w": stride}

    def _weighted(self, kind, x, filter_shape, channels, stride, padding, dilation, **options):
        shape, window = self._window(x, filter_shape[1], stride, padding, dilation)
        scale = 1 / (70 * np.sqrt(np.prod(filter_shape) / channels))
        weights = constant(random_array(self.rng, filter_shape, "int8").clip(-127), scale=scale)
        bias = constant(self.rng.integers(-500, 500, channels), "int32", np.float32(scale) * np.float32(SCALE))
        dilations = {"dilation_h_factor": dilation, "dilation_w_factor": dilation}
        return self.add(kind, [x, weights, bias], self.activation((*shape, channels)), **window, **dilations, **options)

    def conv(self, x, channels, kernel=1, stride=1, padding="SAME", dilation=1):
        return self._weighted("CONV_2D", x, (channels, kernel, kernel, x.shape[3]), channels, stride, padding, dilation)

    def depthwise(self, x, kernel=3, stride=1, padding="SAME", dilation=1):
        shape = (1, kernel, kernel, x.shape[3])
        return self._weighted("DEPTHWISE_CONV_2D", x, shape, x.shape[3], stride, padding, dilation, depth_multiplier=1)

    def pool(self, kind, x, kernel, stride):
        shape, window = self._window(x, kernel, stride, "SAME")
        output = self.activation((*shape, x.shape[3]))
        return self.add(kind, [x], output, filter_height=kernel, filter_width=kernel, **window)

    def pointwise(self, kind, *xs):
        return self.add(kind, list(xs), self.activation(np.broadcast_shapes(*(x.shape for x in xs))))

    def pad(self, x, amounts):
        return self.add("PAD", [x, constant(amounts)], self.activation(np.add(x.shape, np.sum(amounts, axis=1))))

    def concatenate(self, xs, axis):
        shape = list(xs[0].shape)
        shape[axis] = sum(x.shape[axis] for x in xs)
        return self.add("CONCATENATION", xs, self.activation(shape), axis=axis)

    def slice(self, x, begin, size):
        return self.add("SLICE", [x, constant(begin), constant(size)], self.activation(size))

    def reshape(self, x, shape):
        return self.add("RESHAPE", [x, constant(list(shape))], self.activation(shape))

    def transpose(self, x, order):
        return self.add("TRANSPOSE", [x, constant(order)], self.activation([x.shape[axis] for axis in order]))

    def mean(self, x):
        return self.add("MEAN", [x, constant([1, 2])], self.activation((x.shape[0], 1, 1, x.shape[3])), keep_dims=True)

    def upsample(self, x):
        size = [2 * x.shape[1], 2 * x.shape[2]]
        output = self.activation((x.shape[0], *size, x.shape[3]))
        return self.add("RESIZE_NEAREST_NEIGHBOR", [x, constant(size)], output)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def random_layer(self, x, earlier):
        pick, (batch, height, width, channels) = self.pick, x.shape
        alike = [other for other in earlier if other.shape == x.shape]
        window = (pick(1, 3, 3, 5), pick(1, 1, 1, 2), pick("SAME", "SAME", "VALID"))
        cut = int(self.rng.integers(height))
        layers = [
            lambda: self.conv(x, pick(4, 8, 16, channels), *window),
            lambda: self.conv(x, channels, 3, dilation=pick(1, 2)),
            lambda: self.depthwise(x, *window),
            lambda: self.pointwise("ADD", x, self.conv(self.depthwise(self.conv(x, 16)), channels)),
            lambda: self.pointwise(pick("ADD", "SUB", "MAXIMUM"), x, pick(*alike)),
            lambda: self.pointwise(pick("RELU", "LEAKY_RELU"), x),
            lambda: self.pointwise("ADD", x, self.mean(x)),
            lambda: self.pool(pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), x, pick(2, 3), pick(1, 2)),
            lambda: self.depthwise(self.pad(x, [[0, 0], [1, pick(0, 2)], [pick(0, 1), 1], [0, 0]]), *window),
            lambda: self.concatenate([x, pick(*alike)], pick(1, 3, 3)) if x.size < 4000 else self.conv(x, 4),
            lambda: self.slice(x, [0, cut, 0, 0], [batch, height - cut, width, pick(channels, -(-channels // 2))]),
            lambda: self.reshape(x, (batch, width, height, channels)),
            lambda: self.conv(self.transpose(self.transpose(x, [0, 3, 1, 2]), [0, 2, 3, 1]), 8, 3),
            lambda: self.upsample(x) if x.size < 2000 else self.conv(x, 4),
        ]
        return pick(*layers)()


def random_network(seed):
    """A file whose layers mostly follow each other, and sometimes branch from an earlier one. Dead ends are outputs."""
    net = Network(seed)
    source = net.activation((net.pick(1, 1, 1, 2), net.pick(9, 16, 23), net.pick(5, 8, 13), net.pick(1, 3, 8)))
    made = [source]
    for _ in range(net.rng.integers(3, 14)):
        made.append(net.random_layer(made[-1] if net.rng.random() < 0.7 else net.pick(*made), made))
    read = {index for op in net.operators for index in op.inputs}
    return net.model([x for x in made[1:] if net.index(x) not in read or net.rng.random() < 0.05], [source])


def residual_network(blocks, size=32, channels=8):
    """Four operators a block."""
    net = Network(0)
    x = net.activation((1, size, size, channels))
    for _ in range(blocks):
        x = net.pointwise("ADD", x, net.conv(net.depthwise(net.conv(x, 2 * channels)), channels))
    return net.model([x])
