/* Products of one vector with LANES lines of a matrix at a time. */
#ifndef ERT_VECTOR_DOTS_H
#define ERT_VECTOR_DOTS_H

#include "simd.h"

/* Lane i of the result is the total of `sums[i]`. */
ERT_INLINE floats totals_of(floats sums[LANES], bool are_integers) {
    ERT_UNROLL
    for (int32_t distance = 1; distance < LANES; distance *= 2) {
        ints is_upper = (lane_numbers() & distance) != 0;
        ERT_UNROLL
        for (int i = 0; i < LANES; i += 2 * distance) {
            floats a = sums[i], b = sums[i + distance];
            floats kept = choose_floats(is_upper, b, a), swapped = partners(choose_floats(is_upper, a, b), distance);
            sums[i] = are_integers ? (floats)((ints)kept + (ints)swapped) : kept + swapped;
        }
    }
    return sums[0];
}

/* With the first `count` lines of the weights, or LANES of them if there are more. */
ERT_INLINE floats dot_products(const ert_float *in, const ert_float *weights, int32_t depth, int32_t count) {
    floats sums[LANES] = {0};
    const ert_float *lines[LANES];
    for (int i = 0; i < LANES; i++) lines[i] = weights + ert_min(i, count - 1) * depth;
    ptrdiff_t k = 0;
    for (; k + LANES <= depth; k += LANES) {
        ERT_UNROLL
        for (int i = 0; i < LANES; i++) sums[i] = madd(load(in + k), load(lines[i] + k), sums[i]);
    }
    if (k < depth) {
        ERT_UNROLL
        for (int i = 0; i < LANES; i++)
            sums[i] = madd(load_part(in + k, depth - (int32_t)k), load_part(lines[i] + k, depth - (int32_t)k), sums[i]);
    }
    return totals_of(sums, false);
}

/* The depth is the padded one, and at most 2^15. The inputs have 9 bits, so no sum overflows. */
ERT_INLINE ints byte_dot_products(const ert_int16 *in, const int8_t *weights, ptrdiff_t depth) {
    ints sums[LANES] = {0};
    ptrdiff_t k = 0;
    do {
        ERT_UNROLL
        for (int i = 0; i < LANES; i++) sums[i] = add_products(sums[i], in + k, weights + i * depth + k);
    } while ((k += 2 * LANES) < depth);
    floats bits[LANES];
    for (int i = 0; i < LANES; i++) bits[i] = (floats)sums[i];
    return (ints)totals_of(bits, true);
}

#endif
