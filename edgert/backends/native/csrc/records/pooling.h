/* The parameters of the 8-bit pools and MEAN. */
#ifndef ERT_RECORDS_POOLING_H
#define ERT_RECORDS_POOLING_H

#include "common.h"

enum { ERT_AVERAGE, ERT_MAXIMUM, ERT_MEAN };

typedef struct {
    int32_t operation;
    ert_quantization quantization;
    int32_t offset, mantissa, shift; /* MEAN's, for a total of int8 values */
} ert_reduction;

typedef struct {
    ert_reduction reduction;
    ert_window window;
} ert_pool_params;

/* Each row of the step holds `groups` sets of `pixels` pixels, and each set makes one output pixel. If there are no
 * groups, all rows together make the only one, by way of the carry. */
typedef struct {
    ert_reduction reduction;
    int32_t groups, pixels, channels;
} ert_global_pool_params;

#endif
