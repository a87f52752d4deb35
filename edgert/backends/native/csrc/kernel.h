/* What a C operator is: a function of integer parameters, operands and constant buffers, found by name.
 *
 * To add one, define `const ert_kernel ert_NAME_kernel`, list NAME in kernels.c and return a `Call` of it from a
 * Python lowering. A kernel trusts its parameters, allocates nothing and touches no byte outside its operands,
 * constants, scratch and carry. Operands are aligned to their element only.
 */
#ifndef ERT_KERNEL_H
#define ERT_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "isa.h"

#define ERT_INLINE static inline __attribute__((always_inline))
#define ERT_NOINLINE static __attribute__((noinline))
#define ERT_UNROLL _Pragma("GCC unroll 32")

enum { ERT_MAX_OPERANDS = 4, ERT_MAX_CONSTANTS = 6, ERT_PACK_ALIGNMENT = 64 };

/* A tensor reached by row. A whole tensor is a ring of all its rows. */
typedef struct {
    uint8_t *data;
    size_t row_bytes;
    int32_t ring;
} ert_rows;

/* An index that its axis lacks. An extent of 0 means that there was none. */
typedef struct {
    int64_t index;
    int32_t extent;
} ert_fault;

/* One thread's share of one step. */
typedef struct {
    const ert_isa *isa;
    const void *params; /* int32 values, which a kernel reads as a struct of int32_t fields */
    const void *const *constants;
    ert_rows operands[ERT_MAX_OPERANDS]; /* inputs, then outputs */
    int32_t start, stop, rows;           /* the step is [start, stop) of the operator's `rows` */
    int32_t part, parts;                 /* the kernel chooses what to divide; a share may be empty */
    uint8_t *scratch;                    /* this part's own, aligned to 16 */
    size_t scratch_bytes;                /* at least what the lowering asked for */
    uint8_t *carry;                      /* shared by all parts and steps, aligned to 16 */
    ert_fault *fault;                    /* a kernel that runs on one thread may fill it, which ends the run */
} ert_call;

typedef struct {
    void (*run)(const ert_call *call);
    /* Optional. Returns the size of the packed form of `sources`, and writes it unless `packed` is NULL. `packed` is
     * zeroed and aligned to ERT_PACK_ALIGNMENT. An absent source is NULL. */
    size_t (*pack)(const ert_isa *isa, const void *params, const void *const *sources, uint8_t *packed);
} ert_kernel;

/* NULL if there is none. */
const ert_kernel *ert_find_kernel(const char *name);

typedef struct {
    int32_t start, stop;
} ert_range;

ERT_INLINE int32_t ert_min(int32_t a, int32_t b) { return a < b ? a : b; }
ERT_INLINE int32_t ert_max(int32_t a, int32_t b) { return a > b ? a : b; }
ERT_INLINE int32_t ert_clamp(int32_t value, int32_t low, int32_t high) { return ert_min(ert_max(value, low), high); }
ERT_INLINE int32_t ert_divide_up(int32_t value, int32_t unit) { return (value + unit - 1) / unit; }
ERT_INLINE int32_t ert_round_up(int32_t value, int32_t unit) { return ert_divide_up(value, unit) * unit; }

ERT_INLINE int32_t ert_slot(const ert_rows *rows, int32_t row) {
    return row < rows->ring ? row : rows->ring == 1 ? 0 : row % rows->ring;
}

ERT_INLINE uint8_t *ert_row(const ert_rows *rows, int32_t row) {
    return rows->data + (size_t)ert_slot(rows, row) * rows->row_bytes;
}

/* How many rows from `row` on lie one after another in memory. */
ERT_INLINE int32_t ert_rows_before_wrap(const ert_rows *rows, int32_t row) { return rows->ring - ert_slot(rows, row); }

/* This part's share of [0, count), cut at multiples of `unit`. */
ERT_INLINE ert_range ert_share(const ert_call *call, int32_t count, int32_t unit) {
    if (call->parts == 1) return (ert_range){0, count};
    int64_t units = ert_divide_up(count, unit);
    int32_t start = (int32_t)(units * call->part / call->parts) * unit;
    int32_t stop = (int32_t)(units * (call->part + 1) / call->parts) * unit;
    return (ert_range){ert_min(start, count), ert_min(stop, count)};
}

/* This part's share of the step, in items counted from the tensor's start, where a row has `per_row` of them. */
ERT_INLINE ert_range ert_share_of_step(const ert_call *call, int32_t per_row, int32_t unit) {
    ert_range share = ert_share(call, (call->stop - call->start) * per_row, unit);
    return (ert_range){call->start * per_row + share.start, call->start * per_row + share.stop};
}

/* The address of byte `offset` of a tensor. Lowers `*count` to the bytes that follow it before the ring wraps. */
ERT_INLINE uint8_t *ert_span(const ert_rows *rows, int32_t offset, int32_t *count) {
    int32_t size = rows->ring * (int32_t)rows->row_bytes;
    int32_t at = offset < size ? offset : offset % size;
    *count = ert_min(*count, size - at);
    return rows->data + at;
}

#endif
