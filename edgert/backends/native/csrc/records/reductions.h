/* The parameters of the float32 pools, reductions and SOFTMAX, and of ARG_MAX and ARG_MIN. */
#ifndef ERT_RECORDS_REDUCTIONS_H
#define ERT_RECORDS_REDUCTIONS_H

#include "common.h"

typedef struct {
    int32_t is_maximum, divides;
    ert_float_range range;
} ert_float_reduction;

typedef struct {
    ert_float_reduction reduction;
    ert_window window;
} ert_float_pool_params;

/* Each row of the step holds `groups` sets of `pixels` pixels, and each set makes one output pixel. If there are no
 * groups, all rows together make the only one, by way of the carry. */
typedef struct {
    ert_float_reduction reduction;
    int32_t groups, pixels, channels;
} ert_float_reduce_params;

typedef struct {
    int32_t per_row, depth; /* per_row counts vectors */
    float beta;
} ert_float_softmax_params;

/* The bits that a search has for an index. */
enum { ERT_INDEX_BITS = 22 };

/* Each row holds `groups` arrays of [depth][inner], which are searched along their depth. */
typedef struct {
    int32_t groups, depth, inner, type, is_minimum, index_bytes;
} ert_position_params;

#endif
