/* The microkernels behind DEPTHWISE_CONV_2D. They read the input's rows where they lie, and use no scratch. */
#ifndef ERT_DEPTHWISE_H
#define ERT_DEPTHWISE_H

#include "../core/quantized.h"
#include "../core/window.h"
#include "target.h"

/* Packed weights are this, then the padding pixel, then the microkernel's own form at `offset`. */
typedef struct {
    int32_t is_portable; /* the instruction set left the filter to the portable microkernel */
    int32_t offset;
} ert_depthwise_header;

enum { ERT_PADDING_SLACK = 64 };

/* Output pixels [first, stop) of one row. No other pixel is written. */
typedef struct {
    const ert_window *window;
    const ert_quantization *quantization;
    int32_t channels; /* of the output */
    const uint8_t *packed;
    const uint8_t *const *rows; /* the start of the input row under each line of the window; NULL for padding */
    const uint8_t *padding;     /* one input pixel of stored zero points, and ERT_PADDING_SLACK more of them */
    int32_t first, stop;
    uint8_t *output; /* the start of the row */
} ert_depthwise_row;

struct ert_depthwise {
    void (*row)(const ert_depthwise_row *row);
};

extern const struct ert_depthwise ert_portable_depthwise;

#endif
