/* The parameters of the 8-bit convolutions and FULLY_CONNECTED. */
#ifndef ERT_RECORDS_CONVOLUTION_H
#define ERT_RECORDS_CONVOLUTION_H

#include "common.h"

/* How `conv` gathers a patch of its input into scratch. */
enum {
    ERT_GATHER_POINTWISE, /* each output pixel reads the input pixel of its number */
    ERT_GATHER_LINES,     /* pieces of padded input rows, which neighbouring windows share */
    ERT_GATHER_WINDOWS,   /* every window by itself, for groups, dilation along x and long strides */
};

/* The scratch that follows a patch, for a segment that is read past its end. */
enum { ERT_PATCH_SLACK = 32 };

/* All that the packed form of dense weights depends on. `channels` counts the outputs of all groups. */
typedef struct {
    int32_t channels, groups, segments, depth;
    ert_quantization quantization;
} ert_filter_params;

typedef struct {
    ert_filter_params filter;
    ert_window window;
    int32_t gathering, channels_first;
} ert_conv_params;

typedef struct {
    int32_t channels;
    ert_quantization quantization;
    ert_window window; /* for packing, its sizes and padding are 0, so that inputs of any size share the result */
} ert_depthwise_params;

#endif
