/* The geometry of a sliding window, laid out as `lowering.window_params` writes it. */
#ifndef ERT_WINDOW_H
#define ERT_WINDOW_H

#include "kernel.h"

/* Output position p reads the input at p * stride - before + k * dilation, for k below `kernel`. */
typedef struct {
    int32_t size, out_size, kernel, stride, dilation, before;
} ert_axis;

/* Row r of the input is line r % y.size of image r / y.size, and likewise for the output. */
typedef struct {
    ert_axis y, x;
    int32_t channels; /* of the input */
} ert_window;

ERT_INLINE int32_t ert_tap(const ert_axis *axis, int32_t position, int32_t k) {
    return position * axis->stride - axis->before + k * axis->dilation;
}

ERT_INLINE bool ert_inside(const ert_axis *axis, int32_t index) { return (uint32_t)index < (uint32_t)axis->size; }

#endif
