/* What the AVX-512 microkernels and their packer both know of packed weights. */
#ifndef ERT_AVX512VNNI_LAYOUT_H
#define ERT_AVX512VNNI_LAYOUT_H

#include "../../core/window.h"
#include "../avx2/scales.h"

/* Four vectors of sums narrow to one of bytes. */
enum { ERT_LANES = 16, ERT_QUAD = 4, ERT_VECTOR_BYTES = 64 };

typedef struct {
    _Alignas(64) int32_t bias[ERT_LANES];
    int64_t mantissa[2][ERT_LANES / 2]; /* of the even lanes, then of the odd */
    int32_t shift[ERT_LANES];
    union {
        int64_t constant[2][ERT_LANES / 2];
        int32_t left_shift[ERT_LANES];
        double real[ERT_LANES];
    };
} ert_scales512;

/* Dense filters. */

enum { TALLEST = 8, FOLDED_CHANNELS = 8 };

typedef struct {
    ert_method method;
    ert_scales512 scales[];
} panel_header;

/* 24 sums, 4 vectors of weights and an input leave 3 registers for requantizing. */
ERT_INLINE int32_t tallest(int32_t vectors) { return vectors > 2 ? 6 : TALLEST; }

/* Depthwise filters. */

enum { BLOCK = ERT_VECTOR_BYTES, GROUP = 4, MOST_TAPS = 128 };

typedef struct {
    _Alignas(64) int32_t picks[ERT_LANES]; /* the double words of every other pixel, out of two vectors */
    int32_t planes;                        /* 0 if the filter is left to AVX2, whose packed form then follows */
    int32_t pixels, groups;                /* of a tile */
    uint32_t block_bytes;
} layout;

typedef struct {
    ert_scales512 scales[ERT_QUAD];
    ert_method method;
} block_header;

ERT_INLINE bool is_3x3(const ert_window *w) {
    return w->x.kernel == 3 && w->y.kernel == 3 && w->x.stride <= 2 && w->x.dilation == 1;
}

/* The first channel of the block that follows `done` channels. */
ERT_INLINE int32_t block_start(int32_t done, int32_t channels) { return ert_max(ert_min(done, channels - BLOCK), 0); }

#endif
