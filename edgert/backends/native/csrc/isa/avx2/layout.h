/* What the AVX2 microkernels and their packer both know of packed weights. */
#ifndef ERT_AVX2_LAYOUT_H
#define ERT_AVX2_LAYOUT_H

#include "../../core/window.h"
#include "scales.h"

/* The pixels of the tallest dense tile, the channels of two vectors and of one, and the largest depthwise window. */
enum { TALLEST = 6, WIDE = 16, NARROW = 8, MOST_TAPS = 128 };

/* Starts a dense panel or a depthwise block. */
typedef struct {
    ert_scales scales[2];
    ert_method method;
} header;

/* Some channels of a depthwise filter. */
typedef struct {
    int32_t first, vectors;
} block;

/* The block that follows `done` channels. */
ERT_INLINE block block_after(int32_t done, int32_t channels) {
    int32_t vectors = channels >= WIDE && channels - done > NARROW ? 2 : 1;
    return (block){ert_min(done, channels - 8 * vectors), vectors};
}

ERT_INLINE int32_t pair_count(const ert_window *w) { return (w->y.kernel * w->x.kernel + 1) / 2; }
ERT_INLINE size_t block_bytes(int32_t pairs) { return sizeof(header) + (size_t)pairs * 2 * WIDE * sizeof(int16_t); }

ERT_INLINE bool slides(const ert_window *w) {
    return w->x.kernel == w->y.kernel && (w->x.kernel == 3 || w->x.kernel == 5) && w->x.stride <= 2 && w->x.dilation == 1;
}

#endif
