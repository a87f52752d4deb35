/* RESIZE_NEAREST_NEIGHBOR, of any type. */
#include "../records/resize.h"
#include "runs.h"

void ert_resize_nearest(const ert_call *call) {
    const ert_resize_nearest_params p = *(const ert_resize_nearest_params *)call->params;
    const int32_t *lines = call->constants[0], *columns = call->constants[1];
    size_t size = (size_t)p.pixel_bytes;
    ert_range share = ert_share_of_step(call, 1, 1);
    for (int32_t row = share.start; row < share.stop; row++) {
        const uint8_t *from = ert_row(&call->operands[0], row / p.out_height * p.height + lines[row % p.out_height]);
        uint8_t *to = ert_row(&call->operands[1], row);
        for (int32_t x = 0; x < p.out_width; x++) copy_run(to + x * size, from + columns[x] * size, size);
    }
}
