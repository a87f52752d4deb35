"""Models that one generated operator cannot stand for: long chains, control flow, state and custom operators."""

import numpy as np
from flatbuffers import flexbuffers

from planner.graph import Model
from planner.tflite import write_model
from tests.support.models import Builder, constant, random_array, single, tensor
from tests.support.networks import Network


class HungryNetwork(Network):
    """Adds the layers whose kernels keep data or take scratch."""

    def dense(self, x, units, type="int8"):
        scales = np.full(self.pick(1, units) if type == "int8" else 1, 0.002)
        weights = constant(self.rng.integers(-7, 8, (units, x.shape[-1])), type, scales)
        output = self.activation((*x.shape[:-1], units))
        return self.add("FULLY_CONNECTED", [x, weights, None], output, keep_num_dims=True)

    def grow(self, x, channels):
        shape = (x.shape[0], 2 * x.shape[1], 2 * x.shape[2], channels)
        weights = constant(random_array(self.rng, (channels, 3, 3, x.shape[3]), "int8"), scale=0.002)
        return self.add("TRANSPOSE_CONV", [constant(shape), weights, x], self.activation(shape), stride_h=2, stride_w=2)

    def product(self, x):
        across = self.pick(True, False)
        side = x.shape[2] if across else x.shape[3]
        output = self.activation((*x.shape[:2], side, side))
        return self.add("BATCH_MATMUL", [x, x], output, adj_x=not across, adj_y=across)

    def layer(self, x, earlier):
        layers = [
            lambda: self.random_layer(x, earlier),
            lambda: self.random_layer(x, earlier),
            lambda: self.dense(x, self.pick(3, 8, 20), self.pick("int8", "int4")),
            lambda: self.conv(self.conv(self.mean(x), self.pick(40, 900)), 8),
            lambda: self.grow(x, self.pick(2, 8)),
            lambda: self.product(x),
            lambda: self.pointwise("ADD_N", x, x, x),
        ]
        return self.pick(*layers)() if x.size < 6000 else self.conv(x, 4, 3, 2)


def hungry_network(seed):
    net = HungryNetwork(seed)
    made = [net.activation((1, net.pick(1, 4, 9), net.pick(1, 5, 8), net.pick(1, 3, 8, 20)))]
    for _ in range(net.pick(2, 6, 12, 60)):
        made.append(net.layer(made[-1] if net.rng.random() < 0.8 else net.pick(*made), made))
    read = {index for op in net.operators for index in op.inputs}
    return net.model([x for x in made[1:] if net.index(x) not in read], made[:1])


def control_flow(seed):
    """Nested loops and branches over one vector, with scratch, variable tensors and resources at any depth."""
    rng = np.random.default_rng(seed)
    shape, graphs, branches = (1, int(rng.choice([4, 300, 3000]))), [None], []
    names = [f"v{number}" for number in range(rng.integers(3))]

    def subgraph(builder, outputs, inputs):
        graphs.append(builder.graph(outputs, inputs))
        return len(graphs) - 1

    def handle(builder, name):
        return builder.add("VAR_HANDLE", [], tensor((), "resource"), shared_name=name)

    def branch(depth):
        if branches and rng.random() < 0.3:
            return branches[-1]
        builder, x = Builder(), tensor(shape)
        branches.append(subgraph(builder, [steps(builder, x, depth)], [x]))
        return branches[-1]

    def loop(builder, x, depth):
        test, body = Builder(), Builder()
        count = tensor((), "int32")
        going = test.add("LESS", [count, constant(2)], tensor((), "bool"))
        condition = subgraph(test, [going], [count, tensor(shape)])
        count, value = tensor((), "int32"), tensor(shape)
        results = [body.add("ADD", [count, constant(1)], tensor((), "int32")), steps(body, value, depth)]
        options = {"cond_subgraph_index": condition, "body_subgraph_index": subgraph(body, results, [count, value])}
        return builder.add("WHILE", [constant(0), x], [tensor((), "int32"), tensor(shape)], **options)[1]

    def step(builder, x, depth):
        match rng.integers(6 if depth < 2 else 4):
            case 0:
                wide = builder.add("PACK", [x] * 3, tensor((3, *shape)), values_count=3)
                return builder.add("MEAN", [wide, constant([0])], tensor(shape))
            case 1 if names:
                variable = handle(builder, str(rng.choice(names)))
                old = builder.add("READ_VARIABLE", [variable], tensor(shape))
                builder.add("ASSIGN_VARIABLE", [variable, x], [])
                return builder.add("ADD", [old, x], tensor(shape))
            case 2:
                weights = [constant(rng.random(size) / shape[1], "float32") for size in (shape, (1, 3), (1,))]
                y = builder.add("SVDF", [x, *weights, tensor((1, 3), variable=True)], tensor((1, 1)), rank=1)
                return builder.add("SUB", [x, y], tensor(shape))
            case 4:
                options = {"then_subgraph_index": branch(depth + 1), "else_subgraph_index": branch(depth + 1)}
                return builder.add("IF", [constant(rng.random() < 0.5), x], tensor(shape), **options)
            case 5:
                return loop(builder, x, depth + 1)
        return builder.add("TANH", [x], tensor(shape))

    def steps(builder, x, depth):
        y = x
        for _ in range(rng.integers(1, 4)):
            y = step(builder, y, depth)
        return builder.add("ADD", [x, y], tensor(shape))

    main, x = Builder(), tensor(shape)
    if names:
        setup = Builder()
        for name in names:
            setup.add("ASSIGN_VARIABLE", [handle(setup, name), constant(np.ones(shape, np.float32))], [])
        main.add("CALL_ONCE", [], [], init_subgraph_index=subgraph(setup, [], []))
    main.index(tensor((int(rng.integers(1, 5000)),)))  # converters leave such tensors behind
    graphs[0] = main.graph([steps(main, x, 0)], [x])
    return write_model(Model(tuple(graphs)))


def _custom(kind, inputs, outputs, **options):
    return single(kind, inputs, outputs, custom_options=bytes(flexbuffers.Dumps(options)))


def custom_operators(n):
    """TFLite Micro's own, with `n` samples or channels. The option T is the schema's number for the type."""

    def of(type, *shape):
        return tensor(shape, type)

    def table(size):
        return constant(np.zeros(size, np.int16))

    noise = dict.fromkeys(["alternate_one_minus_smoothing", "alternate_smoothing", "min_signal_remaining"], 1)
    noise |= dict.fromkeys(["one_minus_smoothing", "smoothing", "smoothing_bits", "spectral_subtraction_bits"], 1)
    stack = {"num_channels": n, "stacker_left_context": 3, "stacker_right_context": 0, "stacker_step": 1}
    frames = {"frame_size": 3 * n - 1, "frame_step": n, "prefill": True}
    models = {
        "CIRCULAR_BUFFER": ([of("int8", 1, 1, 1, n)], tensor((1, 5, 1, n), "int8", variable=True), {"cycles_max": 1}),
        "SignalDelay": ([of("int16", 3, n)], of("int16", 3, n), {"delay_length": n}),
        "SignalFramer": ([of("int16", 2, n)], [of("int16", 2, 1, 3 * n - 1), of("bool")], frames),
        "SignalStacker": ([of("int16", n)], [of("int16", 4 * n), of("bool")], stack),
        "SignalOverlapAdd": ([of("int16", 3, 2, n)], of("int16", 3, n), {"T": 7, "frame_step": n // 2}),
        "SignalWindow": ([of("int16", n), table(n)], of("int16", n), {"shift": 12}),
        "SignalRfft": ([of("int16", n)], of("int16", n + 2), {"T": 7, "fft_length": n}),
        "SignalIrfft": ([of("float32", n + 2)], of("float32", n), {"T": 0, "fft_length": n}),
        "SignalFftAutoScale": ([of("int16", n)], [of("int16", n), of("int32")], {}),
        "SignalEnergy": ([of("int16", 2 * n)], of("uint32", n), {"end_index": n, "start_index": 0}),
        "SignalFilterBank": ([of("uint32", n), *map(table, [n + 1] * 5)], of("uint64", n), {"num_channels": n}),
        "SignalFilterBankSquareRoot": ([of("uint64", n), constant(1)], of("uint32", n), {}),
        "SignalFilterBankSpectralSubtraction": (
            [of("uint32", n)],
            [of("uint32", n), of("uint32", n)],
            noise | {"clamping": False, "num_channels": n},
        ),
        "SignalFilterBankLog": ([of("uint32", n)], of("int16", n), {"input_correction_bits": 3, "output_scale": 64}),
        "SignalPCAN": ([of("uint32", n), of("uint32", n), table(125)], of("uint32", n), {"snr_shift": 6}),
    }
    return {kind: _custom(kind, inputs, outputs, **options) for kind, (inputs, outputs, options) in models.items()}
