/* The strided copy behind the operators that only move data, of any type. */
#include "../isa/lookup.h"
#include "../records/moves.h"
#include "runs.h"

enum { MOST_AXES = 18, BLOCK = 32 };

typedef ert_move_axis axis;

/* Columns go in blocks, so that the source lines of a transposition stay in the cache. */
ERT_INLINE void copy_runs(uint8_t *to, const uint8_t *from, axis y, axis x, size_t run) {
    int32_t block = x.source > y.source && y.extent > 1 ? BLOCK : x.extent;
    for (ptrdiff_t first = 0; first < x.extent; first += block) {
        int32_t count = ert_min(block, x.extent - (int32_t)first);
        for (ptrdiff_t line = 0; line < y.extent; line++) {
            uint8_t *target = to + line * y.target + first * x.target;
            const uint8_t *source = from + line * y.source + first * x.source;
            for (ptrdiff_t i = 0; i < count; i++) copy_run(target + i * x.target, source + i * x.source, run);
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
                transpose_square(to + line * y.target + column * 4, y.target, from + column * x.source + line * 4, x.source);
            }
}

static void copy_plane(uint8_t *to, const uint8_t *from, axis y, axis x, size_t run) {
    if (x.source == (int32_t)run && x.target == x.source) {
        run *= (size_t)x.extent;
        x = y;
        y.extent = 1;
    }
    if (run == 4 && y.source == 4 && x.target == 4 && ert_min(y.extent, x.extent) >= 4)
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

static void copy_axes(const ert_call *call, uint8_t *to, const uint8_t *from, const axis *axes, int32_t count) {
    size_t run = (size_t)((const ert_move_params *)call->params)->run;
    if (count == 0) {
        call->isa->lookup->lookup(to, from, run, call->constants[0]);
    } else if (count == 2 && !call->constants[0]) {
        copy_plane(to, from, axes[0], axes[1], run);
    } else {
        for (ptrdiff_t i = 0; i < axes->extent; i++)
            copy_axes(call, to + i * axes->target, from + i * axes->source, axes + 1, count - 1);
    }
}

/* The address of byte `offset`. Lowers `*count` to the strides from there that come before the ring wraps. */
static uint8_t *strided_span(const ert_rows *rows, int32_t offset, int32_t stride, int32_t *count) {
    int32_t left = INT32_MAX;
    uint8_t *data = ert_span(rows, offset, &left);
    if ((int64_t)stride * (*count - 1) >= left) *count = (left - 1) / stride + 1;
    return data;
}

void ert_move(const ert_call *call) {
    const ert_move_params *b = call->params;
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
        const uint8_t *from = strided_span(&call->operands[0], b->source + at * lead->source, lead->source, &lead->extent);
        uint8_t *to = strided_span(&call->operands[1], b->target + at * lead->target, lead->target, &lead->extent);
        copy_axes(call, to, from, axes, b->axis_count);
    }
}
