/* The microkernel behind 8-bit ADD and SUB. */
#ifndef ERT_ADD_H
#define ERT_ADD_H

#include "quantized.h"

enum { ERT_ADD_LEFT_SHIFT = 20 };

/* One operand's term is sign * ert_scale((value - zero) << ERT_ADD_LEFT_SHIFT, mantissa, shift). Its multiplier is at
 * most one half, so the shift is from -31 to 0 and the term is below 2^27. */
typedef struct {
    int32_t zero, mantissa, shift, sign;
} ert_addend;

/* The result is ert_finish(ert_scale(the sum of both terms, mantissa, shift)), with a shift from -31 to -1. */
typedef struct {
    ert_addend a, b;
    int32_t mantissa, shift;
    ert_quantization quantization; /* its input and weight zero points are unused */
} ert_sum;

struct ert_add {
    /* `out` may be exactly `a` or `b`. */
    void (*add)(const ert_sum *sum, const uint8_t *a, const uint8_t *b, uint8_t *out, size_t count);
};

extern const struct ert_add ert_portable_add;

#endif
