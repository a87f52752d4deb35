/* The microkernel behind 8-bit ADD and SUB. */
#ifndef ERT_ADD_H
#define ERT_ADD_H

#include "../core/quantized.h"
#include "../records/addition.h"
#include "target.h"

struct ert_add {
    /* `out` may be exactly `a` or `b`. */
    void (*add)(const ert_sum *sum, const uint8_t *a, const uint8_t *b, uint8_t *out, size_t count);
};

extern const struct ert_add ert_portable_add;

#endif
