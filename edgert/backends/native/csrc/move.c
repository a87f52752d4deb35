/* Operators that only move data: strided copies and fills, of any type. */
#include "lookup.h"

enum { MOST_AXES = 18, CHUNK = 16, LONG_RUN = 256, BLOCK = 32 };

typedef struct {
    int32_t extent, from, to; /* the strides are in bytes */
} axis;

/* Each position of the box is `run` contiguous bytes. Steps and threads divide the axis `lead`, whose first position
 * is in output row `first_row`; that is negative if the only step covers the whole box. */
typedef struct {
    int32_t from, to, run, first_row, lead, axis_count; /* there are at least two axes */
    axis axes[];
} box;

/* Two pieces of `size` cover any run from that size to twice it. */
ERT_INLINE void copy_ends(uint8_t *to, const uint8_t *from, size_t run, size_t size) {
    memcpy(to, from, size);
    memcpy(to + run - size, from + run - size, size);
}

ERT_INLINE void copy_run(uint8_t *to, const uint8_t *from, size_t run) {
    if (run >= LONG_RUN) {
        memmove(to, from, run);
    } else if (run >= CHUNK) {
        for (; run > 2 * CHUNK; run -= CHUNK) memcpy(to + run - CHUNK, from + run - CHUNK, CHUNK);
        copy_ends(to, from, run, CHUNK);
    } else if (run >= 8) {
        copy_ends(to, from, run, 8);
    } else if (run >= 4) {
        copy_ends(to, from, run, 4);
    } else if (run >= 2) {
        copy_ends(to, from, run, 2);
    } else {
        *to = *from;
    }
}

/* Columns go in blocks, so that the source lines of a transposition stay in the cache. */
ERT_INLINE void copy_runs(uint8_t *to, const uint8_t *from, axis y, axis x, size_t run) {
    int32_t block = x.from > y.from && y.extent > 1 ? BLOCK : x.extent;
    for (ptrdiff_t first = 0; first < x.extent; first += block) {
        int32_t count = ert_min(block, x.extent - (int32_t)first);
        for (ptrdiff_t line = 0; line < y.extent; line++) {
            uint8_t *target = to + line * y.to + first * x.to;
            const uint8_t *source = from + line * y.from + first * x.from;
            for (ptrdiff_t i = 0; i < count; i++) copy_run(target + i * x.to, source + i * x.from, run);
        }
    }
}

typedef uint32_t four __attribute__((vector_size(16)));

ERT_INLINE void interleave(four a, four b, four *low, four *high) {
    *low = (four){a[0], b[0], a[1], b[1]};
    *high = (four){a[2], b[2], a[3], b[3]};
}

ERT_INLINE void transpose_square(uint8_t *to, ptrdiff_t to_stride, const uint8_t *from, ptrdiff_t from_stride) {
    four in[4], half[4], out[4];
    for (int i = 0; i < 4; i++) memcpy(&in[i], from + i * from_stride, sizeof(four));
    interleave(in[0], in[2], &half[0], &half[1]);
    interleave(in[1], in[3], &half[2], &half[3]);
    interleave(half[0], half[2], &out[0], &out[1]);
    interleave(half[1], half[3], &out[2], &out[3]);
    for (int i = 0; i < 4; i++) memcpy(to + i * to_stride, &out[i], sizeof(four));
}

/* Four-byte elements in squares of four. The last square of each axis may overlap the one before. */
static void transpose_words(uint8_t *to, const uint8_t *from, axis y, axis x) {
    for (int32_t first = 0; first < x.extent; first += BLOCK)
        for (int32_t top = 0; top < y.extent; top += 4)
            for (int32_t left = first; left < ert_min(first + BLOCK, x.extent); left += 4) {
                ptrdiff_t line = ert_min(top, y.extent - 4), column = ert_min(left, x.extent - 4);
                transpose_square(to + line * y.to + column * 4, y.to, from + column * x.from + line * 4, x.from);
            }
}

static void copy_plane(uint8_t *to, const uint8_t *from, axis y, axis x, size_t run) {
    if (x.from == (int32_t)run && x.to == x.from) {
        run *= (size_t)x.extent;
        x = y;
        y.extent = 1;
    }
    if (run == 4 && y.from == 4 && x.to == 4 && ert_min(y.extent, x.extent) >= 4)
        transpose_words(to, from, y, x);
    else if (run == 1)
        copy_runs(to, from, y, x, 1);
    else if (run == 2)
        copy_runs(to, from, y, x, 2);
    else if (run == 4)
        copy_runs(to, from, y, x, 4);
    else
        copy_runs(to, from, y, x, run);
}

/* If there is a first constant, it is a table that every byte passes through. */
static void copy_axes(const ert_call *call, uint8_t *to, const uint8_t *from, const axis *axes, int32_t count) {
    size_t run = (size_t)((const box *)call->params)->run;
    if (count == 0) {
        call->isa->lookup->lookup(to, from, run, call->constants[0]);
    } else if (count == 2 && !call->constants[0]) {
        copy_plane(to, from, axes[0], axes[1], run);
    } else {
        for (ptrdiff_t i = 0; i < axes->extent; i++)
            copy_axes(call, to + i * axes->to, from + i * axes->from, axes + 1, count - 1);
    }
}

/* The address of byte `offset`. Lowers `*count` to the strides from there that come before the ring wraps. */
static uint8_t *strided_span(const ert_rows *rows, int32_t offset, int32_t stride, int32_t *count) {
    int32_t left = INT32_MAX;
    uint8_t *data = ert_span(rows, offset, &left);
    if ((int64_t)stride * (*count - 1) >= left) *count = (left - 1) / stride + 1;
    return data;
}

static void move(const ert_call *call) {
    const box *b = call->params;
    axis axes[MOST_AXES], *lead = &axes[b->lead];
    for (int32_t i = 0; i < b->axis_count; i++) axes[i] = b->axes[i];
    int32_t first = 0, stop = b->axes[b->lead].extent;
    if (b->first_row >= 0) {
        first = ert_max(call->start - b->first_row, 0);
        stop = ert_min(call->stop - b->first_row, stop);
    }
    ert_range share = ert_share(call, ert_max(stop - first, 0), 1);
    for (int32_t at = first + share.start; at < first + share.stop; at += lead->extent) {
        lead->extent = first + share.stop - at;
        const uint8_t *from = strided_span(&call->operands[0], b->from + at * lead->from, lead->from, &lead->extent);
        uint8_t *to = strided_span(&call->operands[1], b->to + at * lead->to, lead->to, &lead->extent);
        copy_axes(call, to, from, axes, b->axis_count);
    }
}

typedef struct {
    int32_t per_row, width; /* bytes; the width is that of the shortest pattern in the first constant */
} fill_params;

static void fill(const ert_call *call) {
    const fill_params *params = call->params;
    const uint8_t *value = call->constants[0];
    ert_range share = ert_share_of_step(call, params->per_row, 64);
    for (int32_t at = share.start, count; at < share.stop; at += count) {
        count = share.stop - at;
        uint8_t *to = ert_span(&call->operands[0], at, &count);
        if (params->width == 1) {
            memset(to, *value, (size_t)count);
            continue;
        }
        memcpy(to, value, (size_t)params->width);
        for (int32_t done = params->width, size; done < count; done += size) {
            size = ert_min(done, count - done);
            memcpy(to + done, to, (size_t)size);
        }
    }
}

typedef struct {
    int32_t height, out_height, out_width, pixel_bytes;
} nearest_params;

/* The constants are the input line of each output line, and the input column of each output column. */
static void resize_nearest(const ert_call *call) {
    const nearest_params p = *(const nearest_params *)call->params;
    const int32_t *lines = call->constants[0], *columns = call->constants[1];
    size_t size = (size_t)p.pixel_bytes;
    ert_range share = ert_share_of_step(call, 1, 1);
    for (int32_t row = share.start; row < share.stop; row++) {
        const uint8_t *from = ert_row(&call->operands[0], row / p.out_height * p.height + lines[row % p.out_height]);
        uint8_t *to = ert_row(&call->operands[1], row);
        for (int32_t x = 0; x < p.out_width; x++) copy_run(to + x * size, from + columns[x] * size, size);
    }
}

const ert_kernel ert_move_kernel = {move, NULL};
const ert_kernel ert_fill_kernel = {fill, NULL};
const ert_kernel ert_resize_nearest_kernel = {resize_nearest, NULL};
