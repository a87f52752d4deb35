/* Lays out AVX2's requantization constants for sixteen lanes. */
#include "../isa.h"

#if ERT_X86
#include "requantize.h"

static void copy_lane(const ert_scales *from, ert_method method, ert_scales512 *to, int lane) {
    int own = lane % 8, swapped = (own & 4) | (own & 1) << 1 | (own & 2) >> 1;
    /* The clamped method has its bias in its constant. */
    to->bias[lane] = method == ERT_CLAMPED ? 0 : from->bias[own];
    to->mantissa[lane % 2][lane / 2] = from->mantissa[own % 2][own / 2];
    to->shift[lane] = from->shift[swapped];
    if (method == ERT_REAL)
        to->real[lane] = from->real[own];
    else if (method == ERT_GENERAL)
        to->left_shift[lane] = from->left_shift[own];
    else
        to->constant[lane % 2][lane / 2] = from->constant[own % 2][own / 2];
}

ert_method ert_avx512vnni_pack_scales(const ert_filter *filter, const int32_t *channels, const int32_t *missing,
                                      int count, ert_scales512 *scales) {
    ert_scales halves[2 * ERT_QUAD];
    memset(halves, 0, sizeof halves);
    ert_method method = ert_avx2_pack_scales(filter, channels, missing, 2 * count, halves);
    for (int i = 0; i < count * ERT_LANES; i++)
        copy_lane(&halves[i / 8], method, &scales[i / ERT_LANES], i % ERT_LANES);
    return method;
}

#endif
