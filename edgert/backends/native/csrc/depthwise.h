/* The microkernels behind DEPTHWISE_CONV_2D. They read the input's rows where they lie, and use no scratch. */
#ifndef ERT_DEPTHWISE_H
#define ERT_DEPTHWISE_H

#include "quantized.h"
#include "window.h"

enum { ERT_MAX_WINDOW_ROWS = 64 };

/* Output pixels [first, stop) of one row. No other pixel is written. */
typedef struct {
    const ert_window *window;
    const ert_quantization *quantization;
    int32_t channels; /* of the output */
    const uint8_t *packed;
    const uint8_t *const *rows; /* the start of the input row under each line of the window; NULL for padding */
    const uint8_t *padding;     /* one input pixel of stored zero points, and 64 more of them */
    int32_t first, stop;
    uint8_t *output; /* the start of the row */
} ert_depthwise_row;

struct ert_depthwise {
    /* Returns the packed size, and packs unless `packed` is NULL; it is zeroed and aligned to ERT_PACK_ALIGNMENT.
     * Returning 0 leaves the filter to the portable kernel, which is also given every depth multiplier above 1.
     * The window's sizes and padding are 0 here, since inputs of any size share the result. */
    size_t (*pack)(const ert_filter *filter, const ert_window *window, uint8_t *packed);
    void (*row)(const ert_depthwise_row *row);
};

extern const struct ert_depthwise ert_portable_depthwise;

#endif
