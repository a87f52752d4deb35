/* The parameters of the kernels that resize images. */
#ifndef ERT_RECORDS_RESIZE_H
#define ERT_RECORDS_RESIZE_H

#include "common.h"

/* The constants are the input line of each output line, and the input column of each output column. */
typedef struct {
    int32_t height, out_height, out_width, pixel_bytes;
} ert_resize_nearest_params;

/* The constants are an `ert_resize_tap` for each output line, and one for each output column. */
typedef struct {
    int32_t height, out_height, out_width, channels, type;
} ert_resize_bilinear_params;

/* The weights are the bits of floats or, for int8, fixed-point numbers. */
typedef struct {
    int32_t lower, upper, lower_weight, upper_weight;
} ert_resize_tap;

#endif
