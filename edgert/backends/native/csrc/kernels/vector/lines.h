/* The lines of a float32 input that lie under a window. */
#ifndef ERT_VECTOR_LINES_H
#define ERT_VECTOR_LINES_H

#include "../../core/window.h"

/* One for each row of the window over output row `row`; NULL for padding. */
ERT_INLINE void find_lines(const ert_float **lines, const ert_rows *input, const ert_axis *y, int32_t row) {
    int32_t top = row / y->out_size * y->size, line = ert_tap(y, row % y->out_size, 0), slot = -1;
    for (int32_t k = 0; k < y->kernel; k++, line += y->dilation) {
        lines[k] = NULL;
        if (!ert_inside(y, line)) continue;
        slot = ert_slot(input, slot < 0 ? top + line : slot + y->dilation);
        lines[k] = (const ert_float *)(input->data + (size_t)slot * input->row_bytes);
    }
}

/* The taps of the window at `position` that fall inside the input. */
ERT_INLINE ert_range taps_inside(const ert_axis *axis, int32_t position) {
    int32_t first = ert_tap(axis, position, 0), room = ert_max(axis->size - first, 0), missing = ert_max(-first, 0);
    if (axis->dilation == 1) return (ert_range){missing, ert_min(room, axis->kernel)};
    int32_t stop = ert_min(ert_divide_up(room, axis->dilation), axis->kernel);
    return (ert_range){ert_divide_up(missing, axis->dilation), stop};
}

#endif
