"""Seeded one-operator files for the layout family. Each generator takes a seed and returns a file."""

import numpy as np

from tests.support.models import constant, random_array, single, tensor

TYPES = ("float32", "int8", "uint8", "int16", "int32", "int64")


class Draw:
    """One case's random choices. All its data tensors have one type and one quantization."""

    def __init__(self, seed, types=TYPES):
        self.rng = np.random.default_rng(seed)
        self.type = types[seed % len(types)]
        zero_points = {"int8": self.between(-128, 127), "uint8": self.between(0, 255), "int16": 0}
        self.quantization = (0.25, zero_points[self.type]) if self.type in zero_points else ()

    def between(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def pick(self, *choices):
        return choices[self.between(0, len(choices) - 1)]

    def shape(self, lowest=1, highest=5):
        """Often a batch of one, as in most models."""
        shape = [self.between(1, 5) for _ in range(self.between(lowest, highest))]
        return [self.pick(1, 1, extent) for extent in shape[:1]] + shape[1:]

    def axis(self, rank):
        return self.between(-rank, rank - 1)

    def tensor(self, shape=()):
        return tensor(shape, self.type, *self.quantization)

    def constant(self, shape=()):
        return constant(random_array(self.rng, shape, self.type), self.type, *self.quantization)

    def indices(self, values):
        return constant(values, self.pick("int32", "int64"))

    def model(self, kind, shape, *parameters, **options):
        return single(kind, [self.tensor(shape), *parameters], self.tensor(), **options)


def reshape_case(seed):
    draw = Draw(seed, (*TYPES, "bool"))
    shape = draw.shape()
    wanted = draw.pick([-1], [shape[0], -1], [*shape[:2], -1], [1, *shape[::-1]], draw.rng.permutation(shape).tolist())
    if draw.pick(True, False):
        return draw.model("RESHAPE", shape, new_shape=tuple(wanted))
    return draw.model("RESHAPE", shape, constant(wanted))


def squeeze_case(seed):
    draw = Draw(seed)
    shape = [draw.pick(1, extent) for extent in draw.shape()]
    axes = [draw.pick(axis, axis - len(shape)) for axis, extent in enumerate(shape) if extent == 1]
    return draw.model("SQUEEZE", shape, squeeze_dims=tuple(axes[: draw.between(0, 2)]))


def expand_dims_case(seed):
    draw = Draw(seed)
    shape = draw.shape(0, 4)
    return draw.model("EXPAND_DIMS", shape, draw.indices(draw.axis(len(shape) + 1)))


def bitcast_case(seed):
    draw = Draw(seed, ("int8", "int16", "int32", "uint32", "int64"))
    wanted = draw.pick("uint8", "int16", "uint32", "int64")
    ratio = np.dtype(wanted).itemsize // np.dtype(draw.type).itemsize
    return single("BITCAST", [draw.tensor(draw.shape(0, 3) + [ratio] * (ratio > 1))], tensor((), wanted))


def transpose_case(seed):
    draw = Draw(seed, (*TYPES, "bool"))
    shape = draw.shape()
    kept = draw.pick(0, 1, 2) if len(shape) > 2 else 0
    order = [*range(kept), *(kept + draw.rng.permutation(len(shape) - kept)).tolist()]
    return draw.model("TRANSPOSE", shape, constant([draw.pick(axis, axis - len(shape)) for axis in order]))


def pad_case(seed):
    draw = Draw(seed)
    shape = draw.shape()
    margins = [[draw.pick(0, 0, 1, 3), draw.pick(0, 0, 2)] for _ in shape]
    margins[0] = draw.pick([0, 0], [0, 0], margins[0])
    if draw.pick(True, False):
        return draw.model("PADV2", shape, draw.indices(margins), draw.constant())
    return draw.model("PAD", shape, draw.indices(margins))


def mirror_pad_case(seed):
    draw = Draw(seed)
    shape, mode = draw.shape(1, 4), draw.pick("REFLECT", "SYMMETRIC")
    margins = [[draw.between(0, extent - (mode == "REFLECT")) for _ in range(2)] for extent in shape]
    return draw.model("MIRROR_PAD", shape, draw.indices(margins), mode=mode)


def dilate_case(seed):
    draw = Draw(seed)
    shape = draw.shape(1, 4)
    return draw.model("DILATE", shape, constant([draw.between(1, 3) for _ in shape]), draw.constant())


def concatenation_case(seed):
    draw = Draw(seed, (*TYPES, "bool"))
    shape = draw.shape()
    axis, inputs = draw.axis(len(shape)), []
    for position in range(draw.between(1, 4)):
        shape[axis] = draw.between(1, 4)
        inputs.append(draw.pick(draw.tensor, draw.tensor, draw.constant)(shape) if position else draw.tensor(shape))
    return single("CONCATENATION", inputs + inputs[: draw.pick(0, 0, 1)], draw.tensor(), axis=axis)


def rescaling_concatenation_case(seed):
    draw = Draw(seed, ("uint8",))
    shape = (1, 6, 7, 8)
    others = [tensor(shape, "uint8", draw.pick(0.125, draw.rng.uniform(0.01, 1)), draw.between(0, 255)) for _ in "ab"]
    return single("CONCATENATION", [draw.tensor(shape), *others], draw.tensor(), axis=draw.axis(4))


def pack_case(seed):
    draw = Draw(seed)
    shape, count = draw.shape(0, 4), draw.between(1, 4)
    inputs = [draw.tensor(shape) for _ in range(count)]
    return single("PACK", inputs, draw.tensor(), values_count=count, axis=draw.axis(len(shape) + 1))


def unpack_case(seed):
    draw = Draw(seed, (*TYPES[:5], "bool"))
    shape = draw.shape()
    axis = draw.axis(len(shape))
    return single(
        "UNPACK", [draw.tensor(shape)], [draw.tensor() for _ in range(shape[axis])], num=shape[axis], axis=axis
    )


def split_case(seed):
    draw = Draw(seed, TYPES[:5])
    shape, count = draw.shape(), draw.between(1, 3)
    axis = draw.axis(len(shape))
    shape[axis] *= count
    return single(
        "SPLIT", [constant(axis), draw.tensor(shape)], [draw.tensor() for _ in range(count)], num_splits=count
    )


def split_v_case(seed):
    draw = Draw(seed)
    shape, sizes = draw.shape(), [draw.between(0, 3) for _ in range(draw.between(0, 3))] + [2]
    axis = draw.axis(len(shape))
    shape[axis] = sum(sizes)
    if draw.pick(True, False):
        sizes[draw.axis(len(sizes))] = -1
    inputs = [draw.tensor(shape), draw.indices(sizes), constant(axis)]
    return single("SPLIT_V", inputs, [draw.tensor() for _ in sizes], num_splits=len(sizes))


def slice_case(seed):
    draw = Draw(seed, (*TYPES, "bool"))
    shape, index_type = draw.shape(), draw.pick("int32", "int64")
    starts = [draw.pick(0, draw.between(0, extent - 1)) for extent in shape]
    sizes = [draw.pick(-1, draw.between(1, extent - start)) for extent, start in zip(shape, starts, strict=True)]
    return draw.model("SLICE", shape, constant(starts, index_type), constant(sizes, index_type))


def strided_slice_case(seed):
    draw = Draw(seed, (*TYPES, "bool"))
    shape = [extent + draw.pick(0, 3) * bool(axis) for axis, extent in enumerate(draw.shape(1, 4))]
    entries = [(draw.pick("range", "range", "range", "shrink_axis"), extent) for extent in shape]
    # The peers misread an ellipsis that stands for no axis.
    first = draw.between(0, len(shape) - 1)
    stop = draw.between(first + 1, len(shape))
    entries = draw.pick(entries, entries[: max(first, 1)], [*entries[:first], ("ellipsis", 1), *entries[stop:]])
    if draw.pick(True, False, False):
        entries.insert(draw.between(0, len(entries)), ("new_axis", 1))
    masks, rows = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0), []
    for entry, (role, extent) in enumerate(entries):
        if role == "range":
            step = draw.pick(1, 1, 1, 2, 3, -1, -2)
            low = draw.between(0, extent - 1)
            high = draw.between(low + 1, extent + 1)
            bounds = (draw.pick(low, low - extent), high) if step > 0 else (high - 1, low - 1 - extent)
            rows.append((*draw.pick(*[bounds] * 9, (low + 1, low) if step > 0 else (low, -99)), step))
            masks["begin"] |= draw.pick(0, 1) << entry
            masks["end"] |= draw.pick(0, 1) << entry
        else:
            rows.append((draw.axis(extent), 0, 1))
            masks[role] |= 1 << entry
    parameters = [constant(list(column)) for column in zip(*rows, strict=True)]
    return draw.model("STRIDED_SLICE", shape, *parameters, **{f"{name}_mask": mask for name, mask in masks.items()})


def offset_slice_case(seed):
    draw = Draw(seed)
    shape = draw.shape()
    starts = [draw.between(0, extent - 1) for extent in shape]
    lengths = [draw.between(1, extent - start) for extent, start in zip(shape, starts, strict=True)]
    steps = [draw.between(1, 2) for _ in shape]
    return draw.model("STRIDED_SLICE", shape, constant(starts), constant(lengths), constant(steps), offset=True)


def tile_case(seed):
    draw = Draw(seed, ("float32", "int8", "uint8", "int32", "int64", "bool"))
    shape = draw.shape(1, 4)
    return draw.model("TILE", shape, draw.indices([draw.pick(1, 1, 2, 3) for _ in shape]))


def broadcast_to_case(seed):
    draw = Draw(seed, (*TYPES, "bool"))
    wanted = draw.shape()
    shape = [draw.pick(1, extent) for extent in wanted[draw.pick(0, 0, 1) :]]
    return draw.model("BROADCAST_TO", shape, draw.indices(wanted), version=2)


def broadcast_args_case(seed):
    draw = Draw(seed, ("int32", "int64"))
    wanted = draw.shape(2)
    shapes = [[draw.pick(1, extent) for extent in wanted[draw.pick(0, 1) :]] for _ in "ab"]
    return single("BROADCAST_ARGS", [constant(shape, draw.type) for shape in shapes], draw.tensor())


def reverse_case(seed):
    draw = Draw(seed, (*TYPES, "bool"))
    shape = draw.shape()
    return draw.model("REVERSE_V2", shape, constant([draw.axis(len(shape))]))


def reverse_sequence_case(seed):
    draw = Draw(seed, ("float32", "uint8", "int16", "int32", "int64"))
    shape = draw.shape(2, 4)
    batch, along = draw.rng.permutation(len(shape))[:2].tolist()
    lengths = [draw.between(0, shape[along]) for _ in range(shape[batch])]
    return draw.model("REVERSE_SEQUENCE", shape, draw.indices(lengths), seq_dim=along, batch_dim=batch)


def space_to_depth_case(seed):
    draw = Draw(seed, ("float32", "int8", "uint8", "int32", "int64"))
    (batch, height, width, depth), block = draw.shape(4, 4), draw.pick(1, 2, 2, 3, 17)
    return draw.model("SPACE_TO_DEPTH", (batch, height * block, width * block, depth), block_size=block)


def depth_to_space_case(seed):
    draw = Draw(seed, ("float32", "int8", "uint8", "int32", "int64"))
    shape, block = draw.shape(4, 4), draw.between(1, 3)
    return draw.model("DEPTH_TO_SPACE", (*shape[:3], shape[3] * block * block), block_size=block)


def space_to_batch_case(seed):
    draw = Draw(seed)
    shape = [extent + draw.pick(0, 6) * bool(axis) for axis, extent in enumerate(draw.shape(3, 4))]
    block, margins = [draw.between(1, 4) for _ in shape[2:]], []
    for extent, size in zip(shape[1:-1], block, strict=True):
        before = draw.between(0, 5)
        margins.append([before, -(extent + before) % size + draw.pick(0, size)])
    return draw.model("SPACE_TO_BATCH_ND", shape, constant(block), constant(margins))


def batch_to_space_case(seed):
    draw = Draw(seed)
    shape = draw.shape(3, 4)
    block, crops = [draw.between(1, 4) for _ in shape[2:]], []
    for extent, size in zip(shape[1:-1], block, strict=True):
        shape[0] *= size
        crops.append([draw.between(0, (extent * size - 1) // 2) for _ in range(2)])
    return draw.model("BATCH_TO_SPACE_ND", shape, constant(block), constant(crops))


def shape_case(seed):
    draw = Draw(seed)
    index_type = draw.pick("int32", "int64")
    return single("SHAPE", [draw.tensor(draw.shape())], tensor((), index_type), out_type=index_type)


def rank_case(seed):
    draw = Draw(seed)
    return single("RANK", [draw.tensor(draw.shape(0))], tensor((), "int32"))


def fill_case(seed):
    draw = Draw(seed, ("float32", "int8", "int16", "int32", "int64", "bool"))
    return single("FILL", [draw.indices(draw.shape()), draw.pick(draw.tensor, draw.constant)()], draw.tensor())


def zeros_like_case(seed):
    draw = Draw(seed, ("float32", "int32", "int64"))
    return draw.model("ZEROS_LIKE", draw.shape(0))


def range_case(seed):
    draw = Draw(seed, ("float32", "int32", "int64"))
    start, step = draw.rng.uniform(-50, 50), draw.rng.uniform(1, 5) * draw.pick(1, -1)
    values = start, start + step * draw.rng.uniform(1, 40), step
    return single("RANGE", [constant(value, draw.type) for value in values], draw.tensor())


def dynamic_update_slice_case(seed):
    draw = Draw(seed, ("float32", "int8", "int32", "int64", "bool"))
    shape = draw.shape(1, 4)
    update = draw.tensor([draw.between(1, extent) for extent in shape])
    return draw.model("DYNAMIC_UPDATE_SLICE", shape, update, constant([draw.between(-1, 5) for _ in shape]))


def matrix_diag_case(seed):
    draw = Draw(seed)
    return draw.model("MATRIX_DIAG", draw.shape(1, 3))


def matrix_set_diag_case(seed):
    draw = Draw(seed)
    shape = draw.shape(2, 4)
    return draw.model("MATRIX_SET_DIAG", shape, draw.tensor([*shape[:-2], min(shape[-2:])]))


CASES = [generator for name, generator in list(globals().items()) if name.endswith("_case")]
